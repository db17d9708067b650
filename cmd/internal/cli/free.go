package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/tpuprobe/tpuprobe/cmd/internal/free"
	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/probe/deadline"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) free(ctx context.Context, args []string) error {
	var o free.Options
	fs := newFlags()
	yes := fs.BoolP("yes", "y", false, "end the holders without asking")
	fs.BoolVar(&o.AllUsers, "all-users", false, "as root, also end other users' processes")
	fs.DurationVar(&o.Grace, "grace", 10*time.Second, "send SIGKILL this `DURATION` after SIGTERM")
	fs.DurationVar(&o.Wait, "wait", 2*time.Minute, "wait up to `DURATION` for the chips to be free")
	format := outputFlag(fs, "table", "json")
	target, host := addOnFlags(fs), addHostFlags(fs)
	host.replayFlag(fs)
	err := a.parseAlone(fs, args)
	if err != nil {
		return err
	}
	o.Tell = func(step string) { fmt.Fprintln(a.stderr, "tpuprobe:", step) }
	switch onSlice, err := target.given("from"); {
	case err != nil:
		return err
	case o.Grace < 0 || o.Wait < 0:
		return errors.New("--grace and --wait cannot be negative")
	case onSlice:
		return a.onHosts(ctx, target, host, func(ctx context.Context, hosts on.Hosts) error {
			return a.freeSlice(ctx, hosts, o, *yes, *format == "json")
		})
	case o.AllUsers && os.Geteuid() != 0:
		return errors.New("--all-users is for root")
	}
	o.Probe, o.Timeout = host.opts, cmp.Or(host.timeout, defaultTimeout)
	if host.from != "" {
		ctx, cancel := host.deadline(ctx, defaultTimeout)
		defer cancel()
		if o.Replay, err = a.read(ctx, host, snapshot.Request{}); err != nil {
			return err
		}
	}
	report, err := o.Survey(ctx)
	if err != nil {
		return err
	}

	style, question := render.StyleOf(a.stdout), ""
	if o.Live() {
		question = render.FreeQuestion(report)
	}
	agreed, err := a.agreeToFree(ctx, question, *yes, *format == "json", func(st render.Style) []byte { return render.Holders(report, st) })
	if agreed && err == nil {
		report, err = o.Release(ctx, report)
	} else if question != "" {
		report.Reason += "; nothing was changed, as that takes --yes"
	}
	if err == nil && *format == "json" {
		err = emitJSON(a, report)
	} else if err == nil {
		err = a.emit(render.FreeVerdict(report, style))
	}
	if err == nil && !report.Free {
		return exitCode(1)
	}
	return err
}

// agreeToFree shows the holders, and reports whether free may go on. It asks the question, if there is one, at a terminal.
func (a *app) agreeToFree(ctx context.Context, question string, yes, asJSON bool, holders func(render.Style) []byte) (bool, error) {
	style, atTerminal := render.StyleOf(a.stdout), term.IsTerminal(0) && term.IsTerminal(2)
	if !asJSON {
		if err := a.emit(holders(style)); err != nil {
			return false, err
		}
	}
	if yes || !atTerminal || question == "" {
		return yes || atTerminal, nil
	}
	if asJSON || !style.Terminal { // whoever answers must see the list
		_ = write(a.stderr, holders(render.StyleOf(a.stderr))) // then the question fails too
	}
	return deadline.Run(ctx, func() (bool, error) { return a.confirm(question), nil }, ctx.Err)
}

// confirm asks on the terminal. Anything but a yes is a no.
func (a *app) confirm(question string) bool {
	fmt.Fprint(a.stderr, question+" [y/N] ")
	answer, err := bufio.NewReader(a.stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.stderr)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
