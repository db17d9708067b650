package loader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/libtpu"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Exercise has each chip compute, and tests hbm bytes of its memory and its links, again and again for burnIn.
func (l *Loader) Exercise(ctx context.Context, in *source.Input, hbm int64, burnIn time.Duration, progress func(step string)) (snapshot.Compute, error) {
	readings, _ := in.Snapshot.JobChipReadings() // a list that makes no sense narrows nothing
	chips := readings[0]
	compute := snapshot.Compute{Chips: len(chips), HBMTested: hbm}
	lib, err := l.loadable(in)
	if err != nil {
		// The test was asked for, so not running it is no skip.
		return compute, refuse(facts.GapOf(err).String())
	}
	if err := refuseIfHeld(in.Snapshot); err != nil {
		return compute, err
	}
	env, err := aloneEnv(in.Snapshot, chips, lib.Flags)
	if err != nil {
		return compute, err
	}
	trial := libtpu.Trial{Env: env, HBMBytes: hbm, For: burnIn}
	if progress != nil {
		trial.Progress = wordedSteps(burnIn, progress)
	}
	result, trialErr := lib.Exercise(ctx, trial)
	if lock, _ := in.Snapshot.Lock.Get(); !lock.Exists {
		removeOwnLockFile(context.WithoutCancel(ctx), in)
	}

	// PJRT gives no PCI address. Its local ids are taken to count devices in PCI order.
	gen, _ := in.Snapshot.Generation()
	chipOf := func(local int) string {
		if i := local / max(gen.Devices, 1); local >= 0 && i < len(chips) {
			return chips[i].Address
		}
		return ""
	}
	for i, d := range result.Devices {
		compute.Devices = append(compute.Devices, snapshot.Tested{
			Device: convertDevice(d.Device), Kind: facts.Sanitize(d.Kind), Chip: chipOf(i), HBM: d.HBMLimit,
			Elapsed: d.Elapsed, HBMElapsed: d.HBMElapsed, Wrong: facts.Sanitize(d.Wrong), Error: facts.Sanitize(d.Err),
			Speeds: snapshot.Speeds{
				Compute: d.Speeds.Compute / 1e12, HBM: d.Speeds.HBM / 1e9,
				ToDevice: d.Speeds.ToDevice / 1e9, FromDevice: d.Speeds.FromDevice / 1e9,
			},
		})
	}
	for _, x := range result.Exchanges {
		exchange := snapshot.Exchange{AllReduce: x.AllReduce, Wrong: facts.Sanitize(x.Wrong), Error: facts.Sanitize(x.Err)}
		for _, device := range x.Between {
			if chip := chipOf(device); chip != "" && !x.AllReduce {
				exchange.Chips = append(exchange.Chips, chip)
			}
		}
		compute.Exchanges = append(compute.Exchanges, exchange)
	}
	for _, u := range result.Untested {
		compute.Untested = append(compute.Untested, snapshot.Untested{Test: facts.Sanitize(u.Test), Why: facts.Sanitize(u.Why)})
	}
	compute.Rounds = result.Rounds
	if f := (*libtpu.Failure)(nil); errors.As(trialErr, &f) && f.LocalID >= 0 && f.Kind != libtpu.Mismatch {
		at := slices.IndexFunc(result.Devices, func(d libtpu.DeviceResult) bool { return d.LocalID == f.LocalID })
		if at < 0 { // it had not got through its first test
			at = len(result.Devices)
		}
		compute.FailedChip = chipOf(at)
	}
	compute.Failure, err = classifyLoadError(in, trialErr)
	return compute, err
}

// wordedSteps passes on each step in words. A burn-in's time counts from its first round.
func wordedSteps(burnIn time.Duration, progress func(string)) func(libtpu.Step) {
	var end time.Time
	return func(s libtpu.Step) {
		words := s.Stage
		if s.Devices > 0 {
			words = fmt.Sprintf("device %d of %d: %s", s.Device, s.Devices, words)
		}
		if burnIn > 0 && s.Round > 0 {
			if end.IsZero() {
				end = time.Now().Add(burnIn)
			}
			words = fmt.Sprintf("round %d, %v left: %s", s.Round, max(time.Until(end), 0).Round(time.Second), words)
		}
		progress(words)
	}
}

func refuse(why string) error {
	return facts.GapError{Gap: snapshot.Gap{Reason: snapshot.Denied, Detail: "the chips were not opened: " + why}}
}

// refuseIfHeld returns an error unless all that can be seen says that the chips are free.
func refuseIfHeld(s *snapshot.Snapshot) error {
	lock, _ := s.Lock.Get()
	switch o := s.Occupancy(s.GivenChips()); {
	case len(o.Holders) > 0:
		return refuse(fmt.Sprintf("%s (pid %d) holds %s", o.Holders[0].Name, o.Holders[0].PID, strings.Join(o.Holders[0].Nodes, ", ")))
	case len(o.Signs) > 0:
		return refuse(o.Signs[0])
	case lock.Locked && lock.By.PID > 0:
		return refuse(fmt.Sprintf("pid %d has libtpu's lock", lock.By.PID))
	case lock.Locked:
		return refuse("another process has libtpu's lock")
	case o.Changing:
		return refuse("a job is starting or ending")
	case !o.Scanned:
		return refuse("cannot tell who holds them: " + o.ScanGap.String())
	case o.SignsGap != snapshot.Gap{}:
		return refuse("cannot tell who holds them: " + o.SignsGap.String())
	}
	return nil
}

// removeOwnLockFile removes the file that our child's libtpu made. Left behind
// with mode 0600, it would lock out every other user's job. It is removed only
// under its lock, so never from under a job that has taken it since.
func removeOwnLockFile(ctx context.Context, in *source.Input) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = hostfs.ReadWithDeadline(ctx, in.FS, "own lock file", func(h hostfs.FS) (bool, error) { // at worst it stays, and the lockfile rule tells
		dir, err := h.Resolve("/tmp")
		if err != nil {
			return false, err
		}
		name := dir + strings.TrimPrefix(snapshot.LockPath, "/tmp")
		var st unix.Stat_t
		if err := unix.Lstat(name, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || int(st.Uid) != os.Geteuid() {
			return false, err
		}
		f, err := os.OpenFile(name, os.O_RDWR|unix.O_NOFOLLOW, 0)
		if err != nil {
			return false, err
		}
		defer f.Close()
		if err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
			return false, err
		}
		return true, os.Remove(name)
	})
}
