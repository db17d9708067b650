package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/bugreport"
	"github.com/tpuprobe/tpuprobe/cmd/internal/events"
	"github.com/tpuprobe/tpuprobe/cmd/internal/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) bugReport(ctx context.Context, args []string) error {
	var opts events.Options
	fs := newFlags()
	fs.Func("since", "leave out log lines older than `TIME`, such as 2h, 3d or 2026-03-01T12:00:00Z", func(s string) (err error) {
		opts.Since, err = parseSince(s, time.Now())
		return err
	})
	policy, host := addConfigFlag(fs), addHostFlags(fs)
	host.replayFlag(fs)
	if err := a.parse(fs, args); err != nil {
		return err
	}
	ctx, cancel := host.deadline(ctx, defaultTimeout)
	defer cancel()
	file, err := a.configFile(ctx, policy.path, host.opts.Root)
	if err != nil {
		return err
	}
	s, err := a.readWithPast(ctx, host, snapshot.Everything())
	if err != nil {
		return err
	}
	opts.Catalog = file.Messages
	reader := events.NewReader(opts)
	if fs.NArg() > 0 {
		reader.ReadPaths(fs.Args(), a.stdin)
	} else if host.from == "" { // this machine's logs say nothing of another's snapshot
		reader.ReadHost(host.opts.Root, os.Getenv("TPU_LOG_DIR"))
	}
	logs := explain.Judge(reader.Logs())
	if err := logs.Err(); err != nil && fs.NArg() > 0 {
		return errors.New(snapshot.PlainText(err.Error()))
	}
	report, err := bugreport.New(s, file.Health, logs)
	if err != nil {
		return err
	}
	report.Release = Version()
	return a.emit(report.Markdown())
}
