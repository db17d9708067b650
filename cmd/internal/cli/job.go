package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A job is the command that check becomes on a pass, or that run starts.
type job struct {
	path string
	args []string
}

// findJob looks the command up before the check, so that a typo is not found after a long wait.
func findJob(args []string) (*job, error) {
	if len(args) == 0 {
		return nil, nil
	}
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // a PATH with "." is the user's choice
		return nil, fmt.Errorf("the job cannot be launched: %w", err)
	}
	line, isText := firstLine(path)
	if !isText {
		return &job{path, args}, nil
	}
	if err := checkShebang(line); err != nil {
		return nil, fmt.Errorf("the job cannot be launched: %s: %w", path, err)
	}
	if !strings.HasPrefix(line, "#!") { // as execvp(3) does
		return &job{"/bin/sh", append([]string{"/bin/sh", path}, args[1:]...)}, nil
	}
	return &job{path, args}, nil
}

// firstLine returns as much of a program's first line as the kernel reads.
func firstLine(path string) (line string, isText bool) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", false // a binary can run unread
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 256))
	head, _, _ = bytes.Cut(head, []byte("\n"))
	return string(head), err == nil && !bytes.Contains(head, []byte{0})
}

// checkShebang names what the kernel would report only as "no such file" or "exec format error".
func checkShebang(line string) error {
	if strings.HasPrefix(line, "\ufeff#!") {
		return errors.New("a byte-order mark stands before its #! line; save it as UTF-8 without one")
	}
	command, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(command)
	if !isScript || len(words) == 0 {
		return nil
	}
	// Perl and env -S take a carriage return after their options for a space.
	forgiving := len(words) > 1 && (strings.HasPrefix(words[1], "-S") || filepath.Base(words[0]) == "perl")
	if strings.HasSuffix(line, "\r") && !forgiving {
		return errors.New("its #! line ends in a carriage return; change its line endings from CRLF to LF, as dos2unix does")
	}
	if _, err := os.Stat(words[0]); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("its #! line names %q, which does not exist", words[0])
	}
	return nil
}

// become replaces this process, so that the job's pid, signals and exit code are its own.
func (j *job) become() error {
	return fmt.Errorf("launch %s: %w", j.path, syscall.Exec(j.path, j.args, os.Environ()))
}
