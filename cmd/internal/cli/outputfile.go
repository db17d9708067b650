package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

// An unsavedError says that --output-file could not be written.
type unsavedError struct{ error }

// save writes --output-file.
func (f *gateFlags) save(ctx context.Context, text []byte) error {
	return f.withOutputFile(ctx, func() error { return replaceFile(f.outputFile, text) })
}

// claimOutputFile finds out before a job whether its result can be saved. It also does
// away with an earlier result, which would pass for this one if we were killed.
func (f *gateFlags) claimOutputFile(ctx context.Context) error {
	if f.outputFile == "" {
		return nil
	}
	notYet := render.ErrorJSON(errors.New("the run has not ended, or it was killed"))
	return f.withOutputFile(ctx, func() error {
		switch info, err := os.Stat(f.outputFile); {
		case err != nil: // somebody may be waiting for it to appear
			tmp, err := writeBeside(f.outputFile, notYet, 0o600)
			if err != nil {
				return err
			}
			return os.Remove(tmp)
		case info.IsDir():
			return unix.EISDIR
		case writtenInPlace(f.outputFile):
			return unix.Access(f.outputFile, unix.W_OK)
		}
		return replaceFile(f.outputFile, notYet)
	})
}

// saveError puts an error that stopped the command in the place of its result.
func (f *gateFlags) saveError(ctx context.Context, format string, err error) {
	var code exitCode
	var unsaved unsavedError
	lacksName := f.outputFile == "" || strings.HasPrefix(f.outputFile, "-") // it has then taken the next flag
	if err == nil || lacksName || errors.As(err, &code) || errors.As(err, &unsaved) {
		return
	}
	text := fmt.Appendf(nil, "tpuprobe: %v\n", err)
	switch format {
	case "prometheus":
		return // the old page has its time, and without it no alert could tell that it is stale
	case "json":
		text = render.ErrorJSON(err)
	case "nagios":
		text = render.NagiosError(err)
	}
	_ = f.save(ctx, text) // the first error is the one to tell
}

func (f *gateFlags) withOutputFile(ctx context.Context, work func() error) error {
	ctx, cancel := f.host.deadline(ctx, f.timeout())
	defer cancel()
	if _, err := unlessStuck(ctx, f.outputFile, func() (struct{}, error) { return struct{}{}, work() }); err != nil {
		return unsavedError{fmt.Errorf("write %s: %w", f.outputFile, err)}
	}
	return nil
}

// writtenInPlace reports whether a rename would replace what a path stands for: /dev/null,
// a pipe, the link /dev/stdout, or the /dev/termination-log that the kubelet mounts.
func writtenInPlace(path string) bool {
	info, err := os.Stat(path)
	folder := filepath.Dir(path)
	return err == nil && (!info.Mode().IsRegular() || folder == "/dev" || folder == "/dev/fd")
}

// replaceFile writes beside the target and renames, so that a reader sees the
// old content or the new, and a full disk loses nothing.
func replaceFile(path string, content []byte) error {
	mode := os.FileMode(0o644) // node_exporter runs as another user
	if writtenInPlace(path) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0) // the job's output may be there
		if err != nil {
			return err
		}
		_, err = file.Write(content)
		return errors.Join(err, file.Close())
	} else if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	tmp, err := writeBeside(path, content, mode)
	if err != nil {
		return err
	}
	if err := os.Rename(tmp, path); err != nil {
		return errors.Join(err, os.Remove(tmp))
	}
	return nil
}

// writeBeside writes a new file in the folder of path, and returns its name.
func writeBeside(path string, content []byte, mode os.FileMode) (string, error) {
	// The name must not end as the target's does, or a collector would read it.
	tmp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return "", errors.Unwrap(err) // which leaves out a name that the user never gave
	}
	_, err = tmp.Write(content)
	if err = errors.Join(err, tmp.Chmod(mode), tmp.Close()); err != nil {
		return "", errors.Join(err, os.Remove(tmp.Name()))
	}
	return tmp.Name(), nil
}
