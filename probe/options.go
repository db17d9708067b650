package probe

import (
	"fmt"
	"net"

	"github.com/tpuprobe/tpuprobe/probe/internal/loader"
	"github.com/tpuprobe/tpuprobe/probe/internal/metrics"
	"github.com/tpuprobe/tpuprobe/probe/internal/python"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A LibtpuMode says where libtpu.so is loaded.
type LibtpuMode string

// The modes.
const (
	// LibtpuOff loads nothing.
	LibtpuOff LibtpuMode = ""
	// LibtpuIsolated loads it in a child of this program, so that a crash or a
	// hang is a finding. The program's main must first call libtpu.Main.
	LibtpuIsolated LibtpuMode = "isolated"
	// LibtpuInProcess loads it into this program, for good.
	LibtpuInProcess LibtpuMode = "in-process"
)

// SDKTurns keeps the probes of one node to one read of libtpu's SDK a minute.
// A probe that may not read it, or has no libtpu, goes by the last reading.
type SDKTurns = loader.Turns

// Options say where to look. The zero Options probe this host and load no libtpu.
type Options struct {
	// Root is the folder that holds the host's "/".
	Root string
	// NodeName replaces the host's name, which in a pod is the pod's. SliceName names its slice.
	NodeName, SliceName string
	// Env is the job's environment, as KEY=value. Nil means this process's.
	Env []string
	// MetricsAddrs are gRPC endpoints, as HOST:PORT, in place of the job's own.
	MetricsAddrs []string
	// Libtpu names the library in place of a discovered one. It is not under
	// Root, and is loaded whoever owns it.
	Libtpu     string
	LibtpuMode LibtpuMode
	// NoSDK leaves libtpu's monitoring SDK alone, and so the control agent that it dials.
	NoSDK bool
	// SDKTurns, if set, shares the SDK's readings with the node's other probes.
	SDKTurns SDKTurns
	// Python is the interpreter, under Root, whose environment is looked at. Only Imports runs it.
	Python string
	// Job is the command line of the job that is to start, in this process's
	// working directory. It is followed, and never run, to the job's variables
	// and, unless Python is set, to its interpreter.
	Job []string
	// Imports allows the job's interpreter to be run, kept off the chips, to
	// import the installed frameworks and then Modules.
	Imports bool
	Modules []string
	// Metadata allows requests to the Compute Engine metadata server.
	Metadata bool
	// DevicePlugin is where GKE's TPU device plugin serves its metrics, as HOST or HOST:PORT.
	DevicePlugin string
	// Peers allows resolving the job's other hosts, and connecting to the ports that the job will use.
	Peers bool
	// Stacks allows reading the Python stacks of the chips' holders, or else of PIDs, and of their descendants.
	Stacks bool
	PIDs   []int
}

func (o Options) validate() error {
	if o.LibtpuMode != LibtpuOff && o.LibtpuMode != LibtpuIsolated && o.LibtpuMode != LibtpuInProcess {
		return fmt.Errorf("unknown libtpu mode %q", o.LibtpuMode)
	}
	if err := python.CheckModules(o.Modules); err != nil {
		return err
	}
	if len(o.MetricsAddrs) > source.MaxEndpoints {
		return fmt.Errorf("more than %d metrics addresses", source.MaxEndpoints)
	}
	for _, addr := range o.MetricsAddrs {
		_, port, err := net.SplitHostPort(addr)
		if n, ok := source.ParsePort(port); err != nil || !ok {
			return fmt.Errorf("metrics address %q is not HOST:PORT, such as localhost:%d", addr, snapshot.MetricsPort)
		} else if n == snapshot.AgentPort {
			return fmt.Errorf("metrics address %q has the control agent's port, which tpuprobe never connects to", addr)
		}
	}
	return metrics.DevicePlugin{Address: o.DevicePlugin}.Validate()
}
