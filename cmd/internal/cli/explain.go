package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/logs"
	"github.com/tpuprobe/tpuprobe/probe/logs/input"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// explainMemory is where the collector begins to work harder, so that the process stays under 64 MiB.
const explainMemory = 36 << 20

func (a *app) explain(ctx context.Context, args []string) error {
	var since time.Time
	fs := newFlags()
	fs.Func("since", "leave out what is older than `TIME`, such as 2h, 3d or 2026-03-01T12:00:00Z", func(s string) (err error) {
		since, err = parseSince(s, time.Now())
		return err
	})
	format := outputFlag(fs, "table", "json")
	root := fs.String("root", "", "read the host's files under `DIR`")
	policy, target := addConfigFlag(fs), addOnFlags(fs)
	host := new(hostFlags)
	fs.DurationVar(&host.timeout, "timeout", 0, "with --on, give up on a host that is silent for `DURATION`")
	if err := a.parse(fs, args); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	file, err := a.configFile(brief, policy.path, *root)
	if err != nil {
		return err
	}
	wanted := target.wanted
	if slices.ContainsFunc(fs.Args(), isHere) { // the variable must not turn a log of this host into a path on others
		wanted = target.given
	}
	var report explain.Report
	onSlice, err := wanted()
	if onSlice {
		report, err = a.judgeSliceLogs(ctx, target, host, file.Health.Messages, since, fs.Args())
	} else if err == nil {
		report = a.judgeLogs(ctx, file.Health.Messages, since, fs.Args(), *root)
	}
	if err != nil {
		return err
	}
	if err := report.Err(); err != nil {
		return errors.New(snapshot.PlainText(err.Error()))
	}
	if *format == "json" {
		err = emitJSON(a, report)
	} else {
		err = a.emit(render.Judgement(report, render.StyleOf(a.stdout)))
	}
	switch {
	case err != nil:
		return err
	case report.Cause != nil:
		return exitCode(1)
	case len(report.Unread) > 0: // the failure may be in what was not read
		return exitCode(2)
	}
	return nil
}

// judgeLogs explains the logs at some paths, or with none those of the host at root.
func (a *app) judgeLogs(ctx context.Context, messages catalog.Catalog, since time.Time, paths []string, root string) explain.Report {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), explainMemory))
	debug.SetGCPercent(400) // the heap is small, and the limit holds it
	showProgress, clearProgress := a.readProgress()
	defer clearProgress()
	reader := logs.NewReader(logs.Options{Vocabulary: explain.Vocabulary(messages), Since: since})
	in := input.New(reader, input.Options{Since: since, Progress: showProgress})
	if len(paths) == 0 {
		in.Host(ctx, root, os.Getenv("TPU_LOG_DIR"))
	} else {
		in.Paths(ctx, paths, a.stdin)
	}
	return explain.Judge(reader.Logs(), explain.Options{Catalog: messages, Now: time.Now()})
}

// readProgress returns a function that shows a long read's progress on a terminal, and
// one that takes it away again.
func (a *app) readProgress() (show func(done, total int64), remove func()) {
	if !render.StyleOf(a.stderr).Terminal {
		return nil, func() {}
	}
	const interval = 100 * time.Millisecond
	next, shown := time.Now().Add(interval), false
	show = func(done, total int64) {
		// Less is no long read, but someone who pastes into the terminal.
		if now := time.Now(); done >= 1<<20 && now.After(next) {
			next, shown = now.Add(interval), true
			_, _ = a.stderr.Write(render.ReadProgress(done, total))
		}
	}
	return show, func() {
		if shown {
			_, _ = a.stderr.Write(render.ReadProgress(0, 0))
		}
	}
}

// parseSince reads an age or a time. One without a zone is in UTC, as a log's is taken to be.
func parseSince(s string, now time.Time) (time.Time, error) {
	s = strings.TrimSpace(s)
	if age, err := time.ParseDuration(strings.ToLower(s)); err == nil && age > 0 {
		return now.Add(-age), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); err == nil && days > 0 && strings.HasSuffix(s, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("want an age such as 90m or 3d, or a time such as %s", now.UTC().Format(time.RFC3339))
}
