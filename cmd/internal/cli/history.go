package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// addStateFlag adds --state.
func (a *app) addStateFlag(fs *pflag.FlagSet, h *hostFlags) {
	fs.Func("state", "remember this host in the folder `DIR`; without it, "+history.DefaultDir+" is only read", func(dir string) error {
		h.state = &history.Memory{Dir: dir, Warn: a.warn, Patience: statePatience}
		return nil
	})
}

// statePatience is how long a command waits for the state folder, unless it has a deadline to keep.
const statePatience = 5 * time.Second

// memory returns that of --state, or else the node's own, to read. A saved snapshot brings its past along.
func (h *hostFlags) memory() *history.Memory {
	if h.state == nil {
		h.state = &history.Memory{ReadOnly: true, Patience: statePatience}
		if h.from == "" {
			h.state.Dir = history.Find(h.opts.Root)
		}
	}
	return h.state
}

// readWithPast is read, with what the node remembers.
func (a *app) readWithPast(ctx context.Context, h *hostFlags, req snapshot.Request) (*snapshot.Snapshot, error) {
	s, err := a.read(ctx, h, req)
	if err != nil || h.memory().Dir == "" {
		return s, err
	}
	return h.memory().Recall(ctx, s), nil
}

func (a *app) history(ctx context.Context, args []string) error {
	var since time.Time
	fs := newFlags()
	dir := fs.String("state", "", "read the state folder `DIR`, not "+history.DefaultDir)
	root := fs.String("root", "", "find the default folder and the chips under `DIR`")
	fs.Func("since", "leave out what ended before `TIME`, such as 2h, 3d or 2026-03-01T12:00:00Z", func(s string) (err error) {
		since, err = parseSince(s, time.Now())
		return err
	})
	acknowledge := fs.Bool("acknowledge", false, "record a repair: earlier faults and lost chips no longer count against the host")
	note := fs.String("note", "", "with --acknowledge, a `TEXT` that says what was done")
	yes := fs.Bool("yes", false, "with --acknowledge, accept chips that are still missing without asking")
	format := outputFlag(fs, "table", "json")
	if err := a.parseAlone(fs, args); err != nil {
		return err
	}
	*dir = cmp.Or(*dir, filepath.Join(*root, history.DefaultDir))
	switch {
	case (*note != "" || *yes) && !*acknowledge:
		return errors.New("--note and --yes go with --acknowledge")
	case *acknowledge:
		if err := a.acceptMissingChips(ctx, *dir, *root, *yes); err != nil {
			return err
		}
		if err := history.Acknowledge(*dir, *note, time.Now().UTC().Truncate(time.Second)); err != nil {
			return err
		}
	}
	report, err := history.Read(*dir, since)
	if err != nil {
		return err
	} else if *format == "json" {
		return emitJSON(a, report)
	}
	return a.emit(render.History(report, render.StyleOf(a.stdout)))
}

// acceptMissingChips asks before an acknowledgement makes a host with fewer chips a whole one.
func (a *app) acceptMissingChips(ctx context.Context, dir, root string, yes bool) error {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	now, err := probe.Run(ctx, snapshot.Request{Sources: []snapshot.Source{snapshot.SourceMachine}}, probe.Options{Root: root})
	if err != nil {
		return err
	}
	missing, err := history.Missing(dir, now)
	if err != nil || len(missing) == 0 {
		return err
	}
	loss := snapshot.PlainText(fmt.Sprintf("this accepts the host as whole without %d of its chips, still missing: %s",
		len(missing), strings.Join(missing, ", ")))
	switch atTerminal := term.IsTerminal(0) && term.IsTerminal(2); {
	case yes:
		a.warn(errors.New(loss))
	case !atTerminal:
		return errors.New(loss + "; nothing was changed, as that takes --yes")
	case !a.confirm("tpuprobe: " + loss + "\nAcknowledge all the same?"):
		return errors.New("nothing was changed")
	}
	return nil
}
