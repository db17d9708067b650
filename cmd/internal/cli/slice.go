package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gather"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
)

// sliceMemory is where the collector begins to work harder, so that the most hosts fit in 256 MiB.
const sliceMemory = 160 << 20

func (a *app) slice(ctx context.Context, args []string) error {
	began := time.Now()
	fs := newFlags()
	policy := addPolicyFlags(fs, health.Cron)
	format := outputFlag(fs, "table", "json", "line")
	strict := fs.Bool("strict", false, "exit 1 on a warning too")
	quiet := fs.BoolP("quiet", "q", false, "print nothing on a pass")
	verbose := fs.BoolP("verbose", "v", false, "also list the rules that passed or were skipped")
	timeout := fs.Duration("timeout", defaultTimeout, "give up on the URLs, or on a file, after `DURATION`")
	fleet := fs.Bool("fleet", false, "judge unrelated hosts, and give one finding for each cause")
	target, active := addOnFlags(fs), addActiveFlags(fs, "with --on, also test the chips that are free, and compare them")
	if err := a.parse(fs, args); err != nil {
		return err
	}
	if *timeout <= 0 {
		return errors.New("--timeout must be above zero")
	}
	setup, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	cfg, err := a.config(setup, policy, "")
	if err != nil {
		return err
	}
	onSlice, err := target.given()
	if fs.NArg() == 0 && !active.on {
		onSlice, err = target.wanted()
	} else if active.on && !onSlice {
		return errors.New("--active goes with --on; else give it to tpuprobe snapshot")
	}
	var sources []string
	if err == nil && (!onSlice || fs.NArg() > 0) {
		sources, err = a.sliceSources(setup, fs.Args())
	}
	if err != nil {
		return err
	}
	// Snapshots are garbage once judged, and by default Go would collect after every few of them.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), sliceMemory))
	var check interface {
		Add(health.SliceHost)
		Report() health.SliceReport
	} = health.NewSliceCheck(cfg)
	if *fleet {
		check = health.NewFleetCheck(cfg)
	}
	if err := gather.Each(ctx, sources, a.stdin, *timeout, check.Add); err != nil {
		return err
	}
	if onSlice {
		host := new(hostFlags)
		if fs.Changed("timeout") {
			host.timeout = *timeout
		}
		if err := a.eachSnapshot(ctx, target, host, active, check.Add); err != nil {
			return err
		}
	}

	report := check.Report()
	text, err := sliceReportText(report, *format, render.StyleOf(a.stdout), *verbose, time.Since(began))
	if err == nil && (!*quiet || report.Status != health.Pass) {
		err = a.emit(text)
	}
	if err != nil {
		return err
	}
	return verdictCode(report.Status, *strict)
}

func sliceReportText(r health.SliceReport, format string, style render.Style, verbose bool, took time.Duration) ([]byte, error) {
	switch format {
	case "json":
		return render.JSON(r, style)
	case "line":
		return render.Line(r.Report), nil
	case "findings":
		return render.Findings(r.Report), nil
	}
	return render.SliceTable(r, took, style, verbose), nil
}

// readList returns the lines of a file, less blank ones and comments.
func (a *app) readList(ctx context.Context, path string) (lines []string, err error) {
	list, err := a.readFile(ctx, path, 4<<20)
	for line := range strings.FieldsFuncSeq(string(list), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.Trim(line, " \t\u00a0\"'"); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines, err
}

// sliceSources puts the lines of each @FILE in its place.
func (a *app) sliceSources(ctx context.Context, args []string) ([]string, error) {
	var sources []string
	for _, arg := range args {
		path, isList := strings.CutPrefix(arg, "@")
		if !isList {
			sources = append(sources, arg)
			continue
		}
		lines, err := a.readList(ctx, path)
		switch sources = append(sources, lines...); {
		case err != nil:
			return nil, err
		case len(sources) > gather.MaxHosts:
			return nil, fmt.Errorf("%s: there are more than %d hosts", path, gather.MaxHosts)
		case len(lines) == 0:
			return nil, fmt.Errorf("%s lists no source", path)
		}
	}
	if len(sources) == 0 {
		return nil, errors.New("name the snapshots: files, a folder, - for stdin, or URLs, or use --on; see tpuprobe slice --help")
	}
	if i := slices.Index(sources, "-"); i >= 0 && slices.Contains(sources[i+1:], "-") {
		return nil, errors.New("stdin can be named only once")
	}
	return sources, nil
}
