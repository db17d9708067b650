package run

import (
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// signalRoom is how many signals may wait for their turn.
const signalRoom = 128

// relayed returns the signals that one process sends to another, but for those that
// we were told to ignore, which the job must inherit so.
func relayed() []os.Signal {
	all := []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGTERM, syscall.SIGXCPU, syscall.SIGVTALRM, syscall.SIGWINCH, syscall.SIGPWR,
	}
	const firstRealTime = 35 // the C library and Go keep those below for themselves
	for sig := syscall.Signal(firstRealTime); sig < rollCall; sig++ {
		all = append(all, sig)
	}
	return slices.DeleteFunc(all, signal.Ignored)
}

func ordersToEnd() []syscall.Signal {
	return []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
}

// A relay sees to it that the job gets each signal once.
type relay struct {
	witness    *witness
	caught     chan os.Signal
	stopped    chan bool // takes whether the job is stopped, on each change
	quit, done chan struct{}
	// suspended is set from a SIGTSTP to the next SIGCONT.
	suspended atomic.Bool
	// got has when we last had each signal. It is for others to read after stop.
	got [rollCall]time.Time
}

func startRelay(job []string) (*relay, error) {
	w, err := startWitness(job)
	return &relay{witness: w, caught: make(chan os.Signal, signalRoom), stopped: make(chan bool), quit: make(chan struct{}), done: make(chan struct{})}, err
}

// catch keeps the signals that come until the job has started.
func (r *relay) catch() { signal.Notify(r.caught, relayed()...) }

// start relays in the background. resize is called when the window has changed, and told for each SIGTERM.
func (r *relay) start(pid int, resize func() bool, told func()) {
	early := len(r.caught) // these may have come to the group before the job was in it
	// Only now, as the job would not inherit the ignoring of a signal that we catch.
	signal.Notify(r.caught, syscall.SIGTSTP, syscall.SIGCONT)
	job, _ := os.FindProcess(pid) // it never fails, and nobody has reaped the job yet
	go func() {
		defer close(r.done)
		var jobStopped, toldToStop bool
		for {
			select {
			case <-r.quit:
				return
			case jobStopped = <-r.stopped:
			case caught := <-r.caught:
				sig := caught.(syscall.Signal)
				if r.got[sig] = time.Now(); sig == syscall.SIGTERM {
					told()
				}
				if sig == syscall.SIGTSTP || sig == syscall.SIGCONT {
					toldToStop = sig == syscall.SIGTSTP
					r.suspended.Store(toldToStop)
				}
				resized := sig == syscall.SIGWINCH && resize() // after the job may have asked for the size
				group, _ := unix.Getpgid(pid)                  // a job such as timeout(1) makes its own
				if !r.witness.saw(sig) || group != unix.Getpgrp() || resized || early > 0 {
					_ = job.Signal(sig) // it may have ended
				}
				early--
			}
			// A shell takes the terminal back when we stop, so we do only once the job has.
			if jobStopped && toldToStop {
				jobStopped, toldToStop = false, false
				raise(syscall.SIGTSTP)
			}
		}
	}()
}

// stop ends the relaying, and drops what was meant for the job.
func (r *relay) stop() {
	close(r.quit)
	<-r.done // which waits for a signal that is under way
	for len(r.caught) > 0 {
		r.got[(<-r.caught).(syscall.Signal)] = time.Now()
	}
}

// lastHad returns when we were last sent a signal while the job ran.
func (r *relay) lastHad(sig syscall.Signal) time.Time { return r.got[sig] }

// exitOnOrder has a further order to end cut short whatever we still do.
func (r *relay) exitOnOrder(code func(order syscall.Signal) int) {
	go func() {
		for sig := range r.caught {
			if slices.Contains(ordersToEnd(), sig.(syscall.Signal)) {
				os.Exit(code(sig.(syscall.Signal)))
			}
		}
	}()
}

// raise has a signal take its default effect on this process, which package os/signal
// cannot do: Go would go on ignoring it, or print its stacks.
func raise(sig syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// A fresh page is all zeros, which is the default action. The old one is kept further on.
	const size, maskSize = 4096, 8
	page, _, errno := unix.Syscall6(unix.SYS_MMAP, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, ^uintptr(0), 0)
	if errno != 0 {
		return
	}
	old := page + size/2
	_, _, _ = unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(sig), page, old, maskSize, 0, 0) // SIGKILL has no other action
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
	_, _, _ = unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(sig), old, 0, maskSize, 0, 0)
	_, _, _ = unix.Syscall(unix.SYS_MUNMAP, page, size, 0)
}
