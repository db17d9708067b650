package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// checksSlice reports whether check is for all hosts. One that gates a job or decides on a node is always about this one.
func checksSlice(f *gateFlags, target *onFlags) (bool, error) {
	var ofThisHost error
	if len(f.job) > 0 {
		ofThisHost = errors.New("a job starts on this host alone, so it does not go with --on")
	} else if slices.Contains([]string{"node", "nagios", "prometheus"}, *f.format) {
		ofThisHost = fmt.Errorf("-o %s is about one host, so it does not go with --on", *f.format)
	}
	local := []string{"from", "wait", "retry-code", "observe", "state", "if-changed"}
	if ofThisHost == nil && f.active.on { // which does more than look
		return target.given(local...)
	} else if ofThisHost == nil {
		return target.wanted(local...)
	}
	given, err := target.given()
	if given {
		err = ofThisHost
	}
	return false, err
}

// checkSlice is check for all hosts, which gives the verdict of slice.
func (a *app) checkSlice(ctx context.Context, f *gateFlags, target *onFlags) error {
	began := time.Now()
	setup, cancel := f.host.deadline(ctx, defaultTimeout)
	defer cancel()
	cfg, err := a.config(setup, f.policy, "")
	if err != nil {
		return err
	}
	check := health.NewSliceCheck(cfg)
	if err := a.eachSnapshot(ctx, target, f.host, f.active, check.Add); err != nil {
		return err
	}
	report, style := check.Report(), render.StyleOf(a.stdout)
	if f.outputFile != "" {
		style = render.Style{}
	}
	text, err := sliceReportText(report, *f.format, style, f.verbose, time.Since(began))
	switch {
	case err != nil:
	case f.outputFile != "":
		err = f.save(ctx, text)
	case !f.quiet || report.Status != health.Pass:
		err = a.emit(text)
	}
	if err != nil {
		return err
	}
	return verdictCode(report.Status, f.strict)
}

// eachSnapshot has every host of a target take a whole snapshot, and calls add for each, side by side.
func (a *app) eachSnapshot(ctx context.Context, target *onFlags, host *hostFlags, active *activeFlags, add func(health.SliceHost)) error {
	return a.onHosts(ctx, target, host, func(ctx context.Context, hosts on.Hosts) error {
		if active.on {
			hosts.Test = &on.Test{HBM: int64(active.hbm), For: active.burnIn, Timeout: cmp.Or(host.timeout, activeTimeout)}
		}
		hosts.Snapshots(ctx, snapshot.Everything(), func(_ int, h health.SliceHost) { add(h) })
		return context.Cause(ctx)
	})
}
