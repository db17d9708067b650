package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/explain"
)

// stacksOfSlice is stacks for all hosts.
func (a *app) stacksOfSlice(ctx context.Context, hosts on.Hosts, asJSON bool) error {
	report, style := hosts.Stacks(ctx), render.StyleOf(a.stdout)
	if asJSON {
		out, err := render.JSON(report, style)
		return a.emitOfSlice(ctx, out, err, report.Whole())
	}
	return a.emitOfSlice(ctx, render.SliceStacks(report, style), nil, report.Whole())
}

// isHere reports whether an argument of explain is stdin, or a path on this machine.
func isHere(path string) bool {
	_, err := os.Lstat(path)
	return path == "-" || err == nil
}

// judgeSliceLogs explains the logs that each host has at some paths, or with none its own.
func (a *app) judgeSliceLogs(
	ctx context.Context, target *onFlags, host *hostFlags, messages catalog.Catalog, since time.Time, paths []string,
) (r explain.Report, err error) {
	if slices.Contains(paths, "-") {
		return r, errors.New("with --on the paths are the hosts', so - is not one")
	}
	target.target.Ended = true
	err = a.onHosts(ctx, target, host, func(ctx context.Context, hosts on.Hosts) error {
		r = explain.Judge(hosts.Logs(ctx, paths, since, messages), explain.Options{Catalog: messages, Now: time.Now()})
		return context.Cause(ctx)
	})
	return r, err
}
