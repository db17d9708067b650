package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/shell"

	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/remote"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

// onVariable sets the target of the commands that only look.
const onVariable = "TPUPROBE_ON"

// onFlags turn a command to all hosts of a slice.
type onFlags struct {
	fs     *pflag.FlagSet
	target remote.Target
	flags  string
}

func addOnFlags(fs *pflag.FlagSet) *onFlags {
	o := &onFlags{fs: fs}
	fs.StringVar(&o.target.Name, "on", "", "work on all hosts of `TARGET`: ssh:HOST,..., ssh:@FILE, gcloud:TPU, kubectl:SELECTOR or slurm:JOB")
	fs.StringVar(&o.flags, "on-flags", "", "with --on, give the tool these `FLAGS`, such as '--zone us-east5-b'")
	fs.BoolVar(&o.target.Sudo, "sudo", false, "with --on, work as root on the hosts, through sudo -n")
	fs.IntVar(&o.target.Parallel, "parallel", 0, "with --on, connect to `N` hosts at once (ssh 64, gcloud 16, else 32)")
	return o
}

// typed reports whether a flag was given, and does not just stand in a variable.
func typed(fs *pflag.FlagSet, name string) bool {
	return fs.Changed(name) && os.Getenv(variableOf(name)) == ""
}

// given reports whether --on was typed. local names the flags that are about this host, and do not go with it.
func (o *onFlags) given(local ...string) (bool, error) {
	if o.target.Name == "" {
		for _, name := range []string{"on-flags", "sudo", "parallel"} {
			if typed(o.fs, name) {
				return false, fmt.Errorf("--%s goes with --on", name)
			}
		}
		return false, nil
	}
	for _, name := range local {
		if typed(o.fs, name) {
			return false, fmt.Errorf("--%s does not go with --on", name)
		}
	}
	return true, nil
}

// wanted is given for a command that only looks. That also takes its target from the
// variable, unless it has a flag about this host. An empty --on means this host.
func (o *onFlags) wanted(local ...string) (bool, error) {
	ofThisHost := o.fs.Changed("on")
	for _, name := range local {
		ofThisHost = ofThisHost || o.fs.Changed(name)
	}
	if !ofThisHost {
		o.target.Name = os.Getenv(onVariable)
	}
	return o.given(local...)
}

// onHosts finds the target's hosts, and does work with them. A signal ends the connections, and then the program.
func (a *app) onHosts(ctx context.Context, o *onFlags, host *hostFlags, work func(context.Context, on.Hosts) error) error {
	target := o.target
	flags, err := shell.Fields(o.flags, nil)
	switch {
	case err != nil:
		return fmt.Errorf("--on-flags: %w", err)
	case target.Parallel < 0:
		return errors.New("--parallel cannot be negative")
	}
	target.Flags, target.ReadList, remote.Release = flags, a.readList, releaseName()
	if o.fs.Changed("timeout") {
		target.Patience = host.timeout
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)
	go func() {
		select {
		case sig := <-signals:
			number, _ := sig.(syscall.Signal)
			cancel(exitCode(128 + number))
		case <-ctx.Done():
		}
	}()

	hosts := on.Hosts{Flags: flagsForHosts(o.fs, host)}
	if render.StyleOf(a.stderr).Terminal {
		hosts.Progress = func(done, of int) { _, _ = a.stderr.Write(render.HostProgress(done, of)) }
	}
	if hosts.Slice, err = target.Find(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return work(ctx, hosts)
}

// releaseName returns this program's version if that tells it from every other build.
func releaseName() string {
	if v := Version(); v != "(devel)" && !strings.HasSuffix(v, "dirty") && !strings.HasSuffix(v, "unknown") {
		return v
	}
	return ""
}

// flagsForHosts returns those of a command's flags that say how to read a host.
func flagsForHosts(fs *pflag.FlagSet, host *hostFlags) (args []string) {
	ofHosts := newFlags()
	addHostFlags(ofHosts)
	fs.Visit(func(f *pflag.Flag) {
		value := f.Value.String()
		if list, ok := f.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		} else if f.Name == "imports" {
			value = strings.Join(host.opts.Modules, ",") + ","
		} else if f.Name == "timeout" {
			value = cmp.Or(host.timeout, defaultTimeout).String()
		}
		if ofHosts.Lookup(f.Name) != nil && !strings.HasSuffix(f.Name, "-name") { // a name is of one host
			args = append(args, "--"+f.Name+"="+value)
		}
	})
	return args
}

// agent answers for this host, to a tpuprobe that was given --on.
func (a *app) agent(ctx context.Context, args []string) error {
	remote.Release = releaseName()
	agent := on.Agent{Parse: func(args []string) (on.Local, error) {
		fs := newFlags()
		host := addHostFlags(fs)
		if err := a.parseAlone(fs, args); err != nil {
			return on.Local{}, err
		}
		return on.Local{Options: host.options(), Timeout: cmp.Or(host.timeout, defaultTimeout), Memory: host.memory()}, nil
	}}
	return remote.Serve(ctx, args, a.stdin, a.stdout, agent.Handlers())
}
