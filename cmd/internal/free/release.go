package free

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Release ends the targets of a survey, and waits until the chips are free or nothing more
// can be done. It signals no other process: a job that starts meanwhile was not agreed to.
func (o Options) Release(ctx context.Context, agreed reports.Free) (reports.Free, error) {
	if !o.Live() {
		return agreed, nil
	}
	r := release{Options: o, holders: slices.Clone(agreed.Holders), killAt: time.Now().Add(o.Grace)}
	now, wasFree := agreed, false
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		pending := r.step(&now)
		// A scan can miss a process in the moment that it ends, so it takes two.
		if now.Free && wasFree || !now.Free && (!pending || time.Since(r.killAt) > o.Wait) {
			now.Holders, now.LockRemoved = r.holders, r.lockRemoved
			return now, nil
		}
		if wasFree = now.Free; wasFree {
			pause = 50 * time.Millisecond
		}
		time.Sleep(pause)
		var err error
		if now, err = o.Survey(ctx); err != nil {
			return now, err
		}
	}
}

// A release is what has been done so far.
type release struct {
	Options
	holders     []reports.Holder
	killAt      time.Time
	lastSeen    time.Time // when there last was a holder
	lockRemoved bool
	toldOfReset bool
}

// step does what a survey calls for, corrects its reason, and reports whether the next may be better.
func (r *release) step(now *reports.Free) (pending bool) {
	if now.StaleLock && !r.lockRemoved {
		if err := removeLock(); err != nil {
			now.Reason += "; " + err.Error()
			return false
		}
		r.lockRemoved = true
		r.Tell("removed " + snapshot.LockPath + ", which nobody had locked")
		return true
	}
	if len(now.Holders) == 0 {
		const settle = 5 * time.Second // a job that we have ended can look like a hidden one as it goes
		return now.Passing || now.Unseen && time.Since(r.lastSeen) < settle
	}
	r.lastSeen = time.Now()
	for i, seen := range now.Holders {
		known := slices.IndexFunc(r.holders, func(h reports.Holder) bool { return idOf(h) == idOf(seen) })
		if known < 0 {
			if seen.Endable() {
				seen.Spared = "it took them only after the others were told to end"
			}
			known, r.holders = len(r.holders), append(r.holders, seen)
		}
		h := &r.holders[known]
		if !seen.Exiting && h.Endable() {
			r.end(h)
		} else if seen.Exiting && !r.toldOfReset {
			r.toldOfReset = true
			r.Tell("waiting while the kernel resets the chips")
		}
		now.Holders[i].Spared, pending = h.Spared, pending || seen.Exiting || h.Spared == ""
	}
	blame(now, now.Holders)
	return pending
}

// end sends a holder the signal that is due, if any.
func (r *release) end(h *reports.Holder) {
	frozen := h.Freezer != "" // it cannot run to handle a signal
	if len(h.Signals) == 0 && !frozen {
		if r.send(h, syscall.SIGTERM); h.State == "T" {
			r.send(h, syscall.SIGCONT)
		}
	} else if (frozen || time.Now().After(r.killAt)) && !slices.Contains(h.Signals, unix.SignalName(syscall.SIGKILL)) {
		// To thaw a cgroup would also resume all else that somebody has paused in it.
		if r.send(h, syscall.SIGKILL); h.Spared == "" && path.Base(h.Freezer) == "freezer.state" {
			h.Spared = "it is frozen, and ends only once THAWED is written to " + h.Freezer
		}
	}
}

func (r *release) send(h *reports.Holder, sig syscall.Signal) {
	switch err := idOf(*h).Signal(sig); {
	case err == nil:
		h.Signals = append(h.Signals, unix.SignalName(sig))
		r.Tell(fmt.Sprintf("sent %s to %v", unix.SignalName(sig), h))
	case !errors.Is(err, os.ErrProcessDone):
		h.Spared = "it cannot be signalled: " + err.Error()
	}
}

// removeLock removes the lock file that a survey has just found unlocked. Where it may, it
// holds the lock meanwhile, so that no job can take it between the proof and the removal.
func removeLock() error {
	f, err := os.OpenFile(snapshot.LockPath, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err == nil {
		defer f.Close()
		if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
			return errors.New("a job has just locked it")
		}
		locked, lockedErr := f.Stat()
		if named, err := os.Lstat(snapshot.LockPath); err != nil || lockedErr != nil || !os.SameFile(locked, named) {
			return errors.New("it has just been replaced")
		}
	}
	if err := unix.Unlink(snapshot.LockPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it cannot be removed: %w", err)
	}
	return nil
}
