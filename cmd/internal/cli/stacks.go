package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) stacks(ctx context.Context, args []string) error {
	fs := newFlags()
	format := outputFlag(fs, "table", "json")
	host := &hostFlags{mode: new("off"), opts: probe.Options{Stacks: true}}
	fs.StringVar(&host.opts.Root, "root", "", "look for the chips' holders under `DIR`")
	fs.DurationVar(&host.timeout, "timeout", defaultTimeout, "give up after `DURATION`")
	host.replayFlag(fs)
	target := addOnFlags(fs)
	if err := a.parse(fs, args); err != nil {
		return err
	}
	pids, err := parsePIDs(fs.Args()...)
	switch {
	case err != nil:
		return err
	case host.timeout <= 0:
		return errors.New("--timeout must be above zero")
	case len(pids) > 0 && host.from != "":
		return errors.New("--from shows all the stacks of a snapshot, so it takes no PID")
	}
	wanted := target.wanted
	if len(pids) > 0 {
		wanted = target.given
	}
	switch onSlice, err := wanted("from"); {
	case err != nil:
		return err
	case onSlice && len(pids) > 0:
		return errors.New("a PID is of one host, so it does not go with --on")
	case onSlice:
		return a.onHosts(ctx, target, host, func(ctx context.Context, hosts on.Hosts) error {
			return a.stacksOfSlice(ctx, hosts, *format == "json")
		})
	}
	ctx, cancel := host.deadline(ctx, defaultTimeout)
	defer cancel()
	stacks, err := a.readStacks(ctx, host, pids)
	if err != nil {
		return err
	}
	if *format == "json" {
		err = emitJSON(a, render.StacksJSON{Schema: 1, Stacks: stacks})
	} else {
		err = a.emit(render.Stacks(stacks, render.StyleOf(a.stdout)))
	}
	unread := func(p snapshot.ProcessStacks) bool { return p.Unread != snapshot.Gap{} }
	if err == nil && slices.ContainsFunc(stacks.Processes, unread) {
		return exitCode(2)
	}
	return err
}

func (a *app) readStacks(ctx context.Context, host *hostFlags, pids []int) (snapshot.Stacks, error) {
	if len(pids) > 0 {
		return probe.NewStackSampler().Sample(ctx, pids...), nil
	}
	s, err := a.read(ctx, host, snapshot.Request{Sources: []snapshot.Source{snapshot.SourceStacks}})
	if err != nil {
		return snapshot.Stacks{}, err
	}
	stacks, ok := s.Stacks.Get()
	if !ok {
		return stacks, errors.New(snapshot.PlainText(cmp.Or(s.Stacks.Gap().Detail, "the snapshot has no stacks")))
	}
	return stacks, nil
}

// parsePIDs takes them as pgrep and pidof print them, too.
func parsePIDs(lists ...string) (pids []int, err error) {
	for _, list := range lists {
		words := strings.Fields(strings.ReplaceAll(list, ",", " "))
		if len(words) == 0 {
			return nil, errors.New("a PID is empty")
		}
		for _, word := range words {
			pid, err := strconv.ParseInt(word, 10, 32)
			if err != nil || pid <= 0 {
				return nil, fmt.Errorf("%q is not a PID", word)
			}
			pids = append(pids, int(pid))
		}
	}
	return pids, nil
}
