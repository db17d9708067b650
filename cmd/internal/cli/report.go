package cli

import (
	"context"
	"errors"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/bugreport"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) bugReport(ctx context.Context, args []string) error {
	var since time.Time
	fs := newFlags()
	fs.Func("since", "leave out log lines older than `TIME`, such as 2h, 3d or 2026-03-01T12:00:00Z", func(s string) (err error) {
		since, err = parseSince(s, time.Now())
		return err
	})
	policy, host := addConfigFlag(fs), addHostFlags(fs)
	host.replayFlag(fs)
	if err := a.parse(fs, args); err != nil {
		return err
	}
	brief, cancel := host.deadline(ctx, defaultTimeout)
	defer cancel()
	file, err := a.configFile(brief, policy.path, host.opts.Root)
	if err != nil {
		return err
	}
	s, err := a.readWithPast(brief, host, snapshot.Everything())
	if err != nil {
		return err
	}
	var logs explain.Report
	if fs.NArg() > 0 {
		logs = a.judgeLogs(ctx, file.Health.Messages, since, fs.Args(), host.opts.Root)
	} else if host.from == "" { // this machine's logs say nothing of another's snapshot
		// A report is often about a host that hangs, and a stuck disk must not hold it up.
		ctx, cancel := host.deadline(ctx, time.Minute)
		defer cancel()
		logs = a.judgeLogs(ctx, file.Health.Messages, since, nil, host.opts.Root)
	}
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
