package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/probe/deadline"
)

// unlessStuck gives up on work with a file when ctx ends, as a mount can hang.
func unlessStuck[T any](ctx context.Context, path string, work func() (T, error)) (T, error) {
	return deadline.Run(ctx, work, func() error { return fmt.Errorf("%s is stuck: %w", path, ctx.Err()) })
}

// readFile returns the text of a file that the user named, or of stdin for "-".
func (a *app) readFile(ctx context.Context, path string, limit int) ([]byte, error) {
	read := func(r io.Reader) ([]byte, error) {
		data, err := text.ReadAll(r, limit)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return data, nil
	}
	if path == "-" {
		return read(a.stdin) // the writer, often ssh, takes its own time
	}
	return unlessStuck(ctx, path, func() ([]byte, error) {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		return read(f)
	})
}
