package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gather"
	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	defaultTimeout = 10 * time.Second
	importsTimeout = 2 * time.Minute // the first import of a framework reads gigabytes
)

// hostFlags are the flags of every command that probes.
type hostFlags struct {
	opts    probe.Options
	mode    *string
	timeout time.Duration
	from    string          // only after replayFlag
	state   *history.Memory // see memory
}

func addHostFlags(fs *pflag.FlagSet) *hostFlags {
	h := new(hostFlags)
	fs.StringVar(&h.opts.Root, "root", "", "read the host's files under `DIR`")
	fs.StringVar(&h.opts.NodeName, "node-name", "", "call this host `NAME`; a pod's own host name is not its node's")
	fs.StringVar(&h.opts.SliceName, "slice-name", "", "call this host's slice `NAME`")
	fs.StringSliceVar(&h.opts.MetricsAddrs, "metrics-addr", nil, "ask these gRPC endpoints, as `HOST:PORT,...`, not the job's own")
	fs.StringVar(&h.opts.Libtpu, "libtpu", "", "use the library at `PATH`, not a discovered one")
	h.mode = choiceFlag(fs, "libtpu-mode", "isolated", "where libtpu is loaded", "isolated", "in-process", "off")
	fs.BoolVar(&h.opts.NoSDK, "no-sdk", false, "do not read libtpu's monitoring SDK, which dials the control agent")
	fs.StringVar(&h.opts.Python, "python", "", "look at the environment of the interpreter at `PATH`, which only --imports runs")
	fs.Func("imports", "have the job's Python import its frameworks, and each `MODULE,...`, off the chips (timeout 2m)", func(list string) error {
		h.opts.Imports, h.opts.Modules = true, append(h.opts.Modules, snapshot.Variable{Value: list}.List()...)
		h.timeout = cmp.Or(h.timeout, importsTimeout)
		return nil
	})
	fs.Lookup("imports").NoOptDefVal = "," // an empty list
	fs.BoolVar(&h.opts.Metadata, "metadata", false, "also ask the Compute Engine metadata server")
	fs.BoolVar(&h.opts.Peers, "peers", false, "also resolve the job's other hosts, and connect to the ports that it will use")
	fs.StringVar(&h.opts.DevicePlugin, "device-plugin", "", "also read TensorCore use from GKE's TPU device plugin at `HOST[:PORT]`")
	fs.Func("timeout", "give up on reading a host after `DURATION` (default 10s)", func(s string) (err error) {
		if h.timeout, err = time.ParseDuration(s); err == nil && h.timeout <= 0 {
			err = errors.New("it must be above zero")
		}
		return err
	})
	return h
}

// checkImportsFlag refuses --imports beside the flags with which no Python may run.
func checkImportsFlag(fs *pflag.FlagSet) error {
	switch profile := fs.Lookup("profile"); {
	case !fs.Changed("imports"):
	case fs.Changed("from"):
		return errors.New("--from replays the past, so it does not go with --imports; give that to tpuprobe snapshot")
	case profile != nil && profile.Value.String() == string(health.Readiness):
		return errors.New("readiness runs no Python, so --imports needs --profile preflight or cron")
	}
	return nil
}

// replayFlag adds --from.
func (h *hostFlags) replayFlag(fs *pflag.FlagSet) {
	fs.StringVar(&h.from, "from", "", "read the snapshot in `FILE` (- for stdin), not this host")
}

// options returns what the flags ask of package probe.
func (h *hostFlags) options() probe.Options {
	opts := h.opts
	if *h.mode != "off" {
		opts.LibtpuMode = probe.LibtpuMode(*h.mode)
	}
	if memory := h.memory(); memory.Dir != "" {
		opts.SDKTurns = memory
	}
	return opts
}

// deadline limits ctx by --timeout, or else by the command's own default.
func (h *hostFlags) deadline(ctx context.Context, preset time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(h.timeout, preset))
}

// read returns the snapshot of --from, or else probes the host until ctx ends.
func (a *app) read(ctx context.Context, h *hostFlags, req snapshot.Request) (*snapshot.Snapshot, error) {
	if h.from == "" {
		return probe.Run(ctx, req, h.options())
	}
	data, err := a.readFile(ctx, h.from, snapshot.MaxSize)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("%s is empty", h.from)
	}
	s, err := gather.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.from, err)
	}
	return s, nil
}
