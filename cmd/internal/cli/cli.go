// Package cli holds tpuprobe's commands: flags, wiring and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	_ "github.com/tpuprobe/tpuprobe/cmd/internal/early" // calls libtpu.Main
	"github.com/tpuprobe/tpuprobe/cmd/internal/remote"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/run"
	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/probe"
)

// version is set by the linker in release builds.
var version string

// Version returns this program's version.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return "(devel)"
}

// An app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	command        command
	// inspect, when set, is shown a command's flags in place of parsing them.
	inspect func(*pflag.FlagSet)
}

// An exitCode is an error that ends the program with that code and no message.
// Any other error is printed, and exits 2.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Main runs the program and returns its exit code.
func Main(args []string) int {
	run.Main()
	probe.Main()
	if slices.Contains(args, "--") {
		runtime.LockOSThread() // a job inherits the parent's death signal only from the first thread
	}
	a := &app{stdin: os.Stdin, stdout: keepOnBrokenPipe(os.Stdout), stderr: keepOnBrokenPipe(os.Stderr)}
	return a.run(context.Background(), args)
}

// keepOnBrokenPipe returns a duplicate of f. Go ends a program that writes to a
// broken pipe on descriptor 1 or 2, which would lose the verdict's exit code.
func keepOnBrokenPipe(f *os.File) *os.File {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return f
	}
	return os.NewFile(uintptr(fd), f.Name())
}

func (a *app) run(ctx context.Context, args []string) int {
	err := a.dispatch(ctx, args)
	var code exitCode
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	}
	a.warn(err)
	if askedFormat(args) == "json" {
		_ = a.emit(render.ErrorJSON(err)) // the exit code tells all the same
	}
	return 2
}

// askedFormat looks at the raw arguments, as it is asked when they could not be parsed.
func askedFormat(args []string) string {
	format := os.Getenv(variableOf("output"))
	if job := slices.Index(args, "--"); job >= 0 {
		args = args[:job]
	}
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg, "--output="):
			format = strings.TrimPrefix(arg, "--output=")
		case (arg == "--output" || isShortFlags(arg, "o")) && i+1 < len(args):
			format = args[i+1]
		case strings.HasPrefix(arg, "-o"):
			format = strings.TrimPrefix(arg[2:], "=")
		}
	}
	return strings.ToLower(strings.TrimSpace(format))
}

// isShortFlags reports whether arg is a group such as -qo that ends in a letter.
func isShortFlags(arg, last string) bool {
	return strings.HasPrefix(arg, "-") && strings.TrimLeft(arg[1:], "qvp") == last
}

func (a *app) dispatch(ctx context.Context, args []string) error {
	all := commands()
	a.command = all[0]
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	}
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return a.command.run(a, ctx, args)
	}
	if args[0] == remote.AgentCommand {
		return a.agent(ctx, args[1:])
	}
	var names []string
	for _, c := range all[1:] {
		if c.name == args[0] {
			a.command = c
			return c.run(a, ctx, args[1:])
		}
		names = append(names, c.name)
	}
	return fmt.Errorf("unknown command %q%s", args[0], text.Suggest(args[0], names))
}

// warn prints a diagnostic.
func (a *app) warn(err error) { fmt.Fprintf(a.stderr, "tpuprobe: %v\n", err) }

// emit writes a whole output. A reader that has gone away is no error.
func (a *app) emit(out []byte) error { return write(a.stdout, out) }

func write(w io.Writer, out []byte) error {
	if _, err := w.Write(out); err != nil && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil
}

// emitJSON writes v to stdout: on one line, or indented on a terminal.
func emitJSON[T any](a *app, v T) error {
	out, err := render.JSON(v, render.StyleOf(a.stdout))
	if err != nil {
		return err
	}
	return a.emit(out)
}
