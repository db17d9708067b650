// Package free ends the processes that keep a job from its chips, and waits until
// the chips can be opened. It never opens one itself.
package free

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/process"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Options say which host to look at, and what may be ended there.
type Options struct {
	Probe probe.Options
	// Replay, if set, stands for the host.
	Replay   *snapshot.Snapshot
	AllUsers bool
	Timeout  time.Duration // of one look at the host
	Grace    time.Duration // between SIGTERM and SIGKILL
	Wait     time.Duration // for the chips, after Grace
	// Tell is told of each step.
	Tell func(step string)
}

func idOf(h reports.Holder) process.ID { return process.ID{PID: h.PID, StartTicks: h.StartTicks} }

// Live reports whether the host is this one. The pids of any other mean nothing here.
func (o Options) Live() bool { return o.Replay == nil && o.Probe.Root == "" }

// Survey looks at the host, and changes nothing.
func (o Options) Survey(ctx context.Context) (reports.Free, error) {
	s := o.Replay
	if s == nil {
		ctx, cancel := context.WithTimeout(ctx, o.Timeout)
		defer cancel()
		var err error
		if s, err = probe.Run(ctx, snapshot.Request{Sources: []snapshot.Source{
			snapshot.SourceBus, snapshot.SourceEnv, snapshot.SourcePlace, snapshot.SourceSelf, snapshot.SourceNodes, snapshot.SourceChipStates,
			snapshot.SourceProcesses, snapshot.SourceLock, snapshot.SourceListeners, snapshot.SourceSoftware,
		}}, o.Probe); err != nil {
			return reports.Free{}, err
		}
	}
	if _, ok := s.Bus.Get(); !ok {
		return reports.Free{}, fmt.Errorf("cannot read the PCI bus: %v", s.Bus.Gap())
	}
	chips, err := s.JobChips()
	if err != nil {
		return reports.Free{}, err // to go on with all chips would end jobs that were not meant
	}
	r := reports.Free{Schema: 1, Chips: addresses(chips), Holders: []reports.Holder{}}
	if len(chips) == 0 {
		r.Reason = "this host has no TPU chips"
		return r, nil
	}
	occupancy := s.Occupancy(chips)
	for _, h := range occupancy.Holders {
		r.Holders = append(r.Holders, reports.Holder{Process: h.Process, Chips: chipsOf(s, h.PID), Spared: o.spare(s, h)})
	}
	lockTrouble, lockInTheWay := lockFinding(s)
	if lock, _ := s.Lock.Get(); lockInTheWay && lock.ByLibtpu() && lock.By.PID > 0 && !occupancy.HeldBy(lock.By) {
		r.Holders = append(r.Holders, reports.Holder{Process: lock.By, Chips: chipsOf(s, lock.By.PID), Spared: o.spare(s, snapshot.Holder{Process: lock.By})})
	}

	switch lock, _ := s.Lock.Get(); {
	case len(r.Holders) > 0:
		blame(&r, r.Holders)
	case len(occupancy.Signs) > 0:
		r.Reason = "a process that cannot be seen from here has chips: " + occupancy.Signs[0]
		r.Unseen = true
	case !occupancy.Scanned || occupancy.SignsGap != snapshot.Gap{}:
		gap := cmp.Or(occupancy.ScanGap, occupancy.SignsGap)
		// A read of a chip waits for its reset.
		r.Reason, r.Passing = "cannot tell who has the chips: "+gap.String(), gap.Reason == snapshot.TimedOut
	case lockInTheWay:
		r.Reason, r.Command = lockTrouble.Summary, lockTrouble.Command
		r.StaleLock = s.LockIsFree() && lock.Exists && !lock.Directory
	case len(occupancy.Enabled) > 0 && occupancy.Hidden:
		r.Free, r.Reason = true, "the kernel has enabled chip "+occupancy.Enabled[0].Address+", which a process that cannot be seen from here may have"
	default:
		r.Free = true
	}
	return r, nil
}

// blame gives the reason for holders that are in the way.
func blame(r *reports.Free, holders []reports.Holder) {
	h := holders[max(slices.IndexFunc(holders, func(h reports.Holder) bool { return h.Spared != "" }), 0)]
	r.Reason = h.String() + " has " + snapshot.LockPath + " locked"
	switch {
	case h.Exiting:
		r.Reason = h.String() + " has ended, and the kernel is still resetting its chips"
	case slices.ContainsFunc(h.Chips, func(chip string) bool { return slices.Contains(r.Chips, chip) }):
		r.Reason = h.String() + " holds chips"
	}
	if h.Spared != "" && !h.Exiting {
		r.Reason += "; " + h.Spared
	}
}

// lockFinding returns what pre-flight holds against libtpu's lock. That knows which jobs take none.
func lockFinding(s *snapshot.Snapshot) (health.Result, bool) {
	for _, r := range health.Check(s, health.Config{Profile: health.Preflight}).Results {
		if r.Status == health.Fail && r.AboutLock {
			return r, true
		}
	}
	return health.Result{}, false
}

// spare says why a holder must not be ended, or returns "".
func (o Options) spare(s *snapshot.Snapshot, h snapshot.Holder) string {
	switch {
	case h.Ancestor:
		return process.ErrAncestor.Error()
	case o.Replay != nil:
		return "nothing is ended with --from"
	case !o.Live():
		return "nothing is ended under --root"
	case h.Exiting:
		return "" // it is only waited for, whoever's it is
	case h.UID == nil:
		return "whose it is cannot be read"
	case int(*h.UID) != os.Getuid() && !o.AllUsers:
		return "it belongs to " + h.User + ", so only root can end it, with --all-users"
	case !surelyOnJobChips(s, h):
		return "it may be a job on other chips than those of TPU_VISIBLE_CHIPS"
	}
	return ""
}

// surelyOnJobChips reports whether a holder has one of the job's chips, however the list of them is read.
func surelyOnJobChips(s *snapshot.Snapshot, h snapshot.Holder) bool {
	readings, _ := s.JobChipReadings() // Survey has seen to the error
	held := chipsOf(s, h.PID)
	for _, chips := range readings {
		others := slices.DeleteFunc(slices.Clone(held), func(chip string) bool { return slices.Contains(addresses(chips), chip) })
		// The chips of an inferred holder are only those that it may have.
		if len(chips) < len(s.GivenChips()) && (len(others) == len(held) || h.Inferred && len(others) > 0) {
			return false
		}
	}
	return true
}

// chipsOf returns the addresses of the chips that a process holds.
func chipsOf(s *snapshot.Snapshot, pid int) []string {
	return addresses(slices.DeleteFunc(slices.Clone(s.Chips()), func(c snapshot.Chip) bool {
		return !slices.ContainsFunc(s.Holders(c), func(h snapshot.Holder) bool { return h.PID == pid })
	}))
}

func addresses(chips []snapshot.Chip) []string {
	all := []string{}
	for _, c := range chips {
		all = append(all, c.Address)
	}
	return all
}
