package run

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/process"
	"github.com/tpuprobe/tpuprobe/probe/child"
)

// A keeper is the helper that outlives us. If we are killed, it kills the job and all that
// the job started, which a parent's death signal would not. It also passes on what the job's
// left-over processes write after we have gone. It has a session of its own, so
// that a SIGKILL to our process group spares it.
type keeper struct{ *child.Child }

// An order to the keeper is one of these, or the job's pid.
const (
	jobEnded   = 0  // what it left running is not ours to end
	readerGone = -1 // less a stream's index: nobody reads ours, so let go of the job's
)

// startKeeper gives it each stream's name, and two files: where that comes from, and where it goes.
func startKeeper(streams []*stream) (*keeper, error) {
	cmd := &exec.Cmd{Args: []string{keeperName}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	for _, s := range streams {
		cmd.Args = append(cmd.Args, string(process.StreamOf(os.Getpid(), int(s.jobEnd.Fd()))))
		cmd.ExtraFiles = append(cmd.ExtraFiles, s.ourEnd, []*os.File{1: os.Stdout, 2: os.Stderr}[s.to()])
	}
	c, err := startHelper(cmd)
	return &keeper{c}, err
}

func (k *keeper) tell(order int) {
	_, _ = fmt.Fprintln(k.Orders, order) // the job goes on without a keeper that was killed
}

// dismiss lets the keeper go. Unless the job's output has ended, it stays to pass that on.
func (k *keeper) dismiss(outputEnded bool) {
	if k.Orders.Close(); outputEnded {
		_ = k.Process.Kill() // it has nothing left to do, and may have ended
		k.End()
	}
}

// keep is the keeper's main.
func keep() {
	var streams []process.Stream
	var from, to []*os.File
	for i, name := range os.Args[1:] {
		streams = append(streams, process.Stream(name))
		from, to = append(from, helperFile(2*i)), append(to, helperFile(2*i+1))
	}
	run, _ := process.Find(os.Getppid()) // without /proc, no process is found
	f := family{run: run, strangers: run.Children()}
	becomeHelper()

	orders := make(chan int)
	go func() {
		defer close(orders)
		for {
			var order int
			if _, err := fmt.Fscanln(os.Stdin, &order); err != nil {
				return
			}
			orders <- order
		}
	}()
	if ended := f.follow(orders, from); !ended {
		// What was started since the last look is known by where it writes.
		f.members = append(f.members, process.WritingTo(streams)...)
		f.kill()
	}
	var copying sync.WaitGroup
	for i := range streams {
		copying.Go(func() { passOn(from[i], to[i]) })
	}
	copying.Wait()
}

// passOn closes both files at the end of either, so that the reader of one stream does not wait for the other.
func passOn(from, to *os.File) {
	defer from.Close()
	defer to.Close()
	fd, buffer := int(to.Fd()), make([]byte, 64<<10)
	for {
		if n, _ := from.Read(buffer); n == 0 || writeAll(fd, buffer[:n]) != nil {
			return
		}
	}
}

// A family is the job with all that it started.
type family struct {
	run       process.ID
	strangers []process.ID // the children that the run had before the job
	members   []process.ID
}

// follow keeps track of the family until the orders end, and reports whether the job
// had ended by then. Once the run is dead, nothing tells whose an orphan was.
func (f *family) follow(orders <-chan int, streams []*os.File) (ended bool) {
	var nextLook <-chan time.Time
	var nextWalk time.Time
	for pause := 5 * time.Millisecond; ; {
		select {
		case order, open := <-orders:
			switch {
			case !open:
				return ended
			case order <= readerGone:
				streams[readerGone-order].Close()
			case order == jobEnded:
				ended, nextLook = true, nil
			default:
				job, _ := process.Find(order) // if it is gone, so is this ID
				f.members, nextLook = []process.ID{job}, time.After(pause)
			}
		case <-nextLook:
			f.adopt()
			// Once it has started, a job can have thousands of threads to look at, and the CPU is the job's.
			if began := time.Now(); pause < time.Second || began.After(nextWalk) {
				f.members = process.Trees(f.members, func(process.ID) {})
				nextWalk = time.Now().Add(200 * time.Since(began))
			}
			pause = min(2*pause, time.Second)
			nextLook = time.After(pause)
		}
	}
}

// adopt adds the orphans that have come to the run.
func (f *family) adopt() {
	for _, id := range f.run.Children() {
		if !slices.Contains(f.strangers, id) && !slices.Contains(f.members, id) {
			f.members = append(f.members, id)
		}
	}
}

// kill first stops every member, so that none starts another or loses a child to init unseen.
func (f *family) kill() {
	for stopped := []process.ID(nil); ; stopped = f.members {
		f.adopt()
		f.members = process.Trees(f.members, func(id process.ID) { _ = id.Signal(syscall.SIGSTOP) }) // here and below, it may have ended or be another user's
		if len(f.members) <= len(stopped) {
			break
		}
	}
	for _, id := range f.members {
		_ = id.Signal(syscall.SIGKILL)
	}
}
