package network

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// The ports that a job uses unless its variables name others.
const (
	slicePort          = 8471
	coordinatorPort    = 8482 // since jax 0.8.1
	oldCoordinatorPort = 8476
	megascalePort      = 8080 // as GKE's guide and XPK declare it; Ray sets 8081
	torchBasePort      = 8070
	rendezvousPort     = 29500
)

const torchAddresses = "TORCH_TPU_SLICEBUILDER_ADDRESSES"

// A jobNetwork is where a job in the probe's environment will listen and connect.
type jobNetwork struct {
	listens []snapshot.JobPort
	dials   []snapshot.Peer
}

// readJobNetwork needs the metadata and the software to be read, if they are asked for.
// With an error, the job's other hosts are not known.
func readJobNetwork(ctx context.Context, in *source.Input) (job jobNetwork, err error) {
	s := in.Snapshot
	for _, port := range in.MetricsPorts() {
		job.listen(port, snapshot.PortMetrics)
	}
	addresses, err := processAddresses(ctx, in)
	if err != nil {
		return job, err
	}
	own := []int{portOr(s.Setting("TPU_PROCESS_PORT").Value, slicePort)}
	workers := sliceWorkers(s, addresses, own[0])
	torch := usesTorchTPU(in)
	if torch {
		workers, own = torchBuilders(in, workers)
	}
	first := snapshot.Peer{Worker: -1} // the host with process 0
	if len(workers) > 1 {
		for _, port := range own {
			job.listen(port, snapshot.PortSlice)
		}
		job.dials, first = workers, workers[0]
	}

	// GKE gives these variables to a job of one slice too. JAX then uses the address, and libtpu does not.
	count, _ := strconv.Atoi(s.Setting("MEGASCALE_NUM_SLICES").Value)
	listenOn := s.Setting("MEGASCALE_PORT").Value // containers that share a host each have their own
	host, port := splitAddress(s.Setting("MEGASCALE_COORDINATOR_ADDRESS").Value, portOr(listenOn, megascalePort))
	if host != "" && host != first.Host && (count > 1 || len(workers) > 1) {
		first = snapshot.Peer{Host: host, Worker: -1}
	}
	if host != "" && count > 1 {
		job.listen(portOr(listenOn, port), snapshot.PortMegascale)
		job.dial(first, port, snapshot.PortMegascale)
	}

	port, usesJAX := jaxCoordinatorPort(in)
	switch address := in.Env.Get("JAX_COORDINATOR_ADDRESS"); {
	case address != "":
		job.meet(s, first, address, port, snapshot.PortCoordinator)
	case torch && first.Host != "":
		job.meet(s, first, in.Env.Get("MASTER_ADDR"), portOr(in.Env.Get("MASTER_PORT"), rendezvousPort), snapshot.PortRendezvous)
	case usesJAX && first.Host != "":
		job.meet(s, first, "", port, snapshot.PortCoordinator)
	}
	return job, nil
}

// meet adds the port at which the job's processes find each other. It is on the first host, unless an address is given.
func (job *jobNetwork) meet(s *snapshot.Snapshot, first snapshot.Peer, address string, port int, use snapshot.PortUse) {
	host, port := splitAddress(address, port)
	if host != "" && host != first.Host {
		first = snapshot.Peer{Host: host, Worker: -1}
	}
	job.dial(first, port, use)
	if s.Setting("TPU_WORKER_ID").Value == "0" && cmp.Or(s.Setting("MEGASCALE_SLICE_ID").Value, "0") == "0" {
		job.listen(port, use)
	}
}

func (job *jobNetwork) listen(port int, use snapshot.PortUse) {
	if !slices.ContainsFunc(job.listens, func(p snapshot.JobPort) bool { return p.Port == port }) {
		job.listens = append(job.listens, snapshot.JobPort{Port: port, Use: use})
	}
}

func (job *jobNetwork) dial(to snapshot.Peer, port int, use snapshot.PortUse) {
	to.JobPort = snapshot.JobPort{Port: port, Use: use}
	job.dials = append(job.dials, to)
}

// processAddresses returns the addresses of the job's processes, from the first setting that JAX would take.
func processAddresses(ctx context.Context, in *source.Input) ([]string, error) {
	s := in.Snapshot
	file := in.Env.Get("TPU_PROCESS_ADDRESSES_PATH")
	if file == "" || jaxBefore(s, 0, 11, 2) {
		if list := s.Setting("TPU_PROCESS_ADDRESSES"); strings.Contains(list.Value, ":") { // Kaggle sets it to "local"
			return list.List(), nil
		}
		return s.Setting("TPU_WORKER_HOSTNAMES").List(), nil
	}
	const most = 4 << 20
	text, err := hostfs.ReadWithDeadline(ctx, in.FS, file, func(h hostfs.FS) ([]byte, error) {
		return h.Head(source.Absolute(file), most+1)
	})
	list := snapshot.Variable{Value: string(text)}.List()
	isNoAddress := func(item string) bool { return len(item) > 300 || strings.ContainsAny(item, " \t\n=/") }
	switch {
	case err != nil:
		return nil, fmt.Errorf("TPU_PROCESS_ADDRESSES_PATH: %s", err.Error()) // not wrapped: hosts that are not known are not absent
	case len(text) > most || len(list) == 0 || slices.ContainsFunc(list, isNoAddress):
		return nil, fmt.Errorf("TPU_PROCESS_ADDRESSES_PATH: %s is not a list of addresses with commas between", file)
	}
	return list, nil
}

// sliceWorkers returns the slice builders of a job's slice, which are none for a job that keeps to this host.
func sliceWorkers(s *snapshot.Snapshot, addresses []string, port int) (workers []snapshot.Peer) {
	env, _ := s.Env.Get()
	if bounds, ok := snapshot.ParseBounds(env.First("TPU_PROCESS_BOUNDS", "TPU_HOST_BOUNDS").Value); ok && bounds.Times(nil).Size() == 1 {
		return nil
	}
	ids := make(map[string]int)
	for _, address := range addresses {
		host, port := splitAddress(address, port)
		if _, seen := ids[host]; !seen {
			ids[host] = len(ids)
		}
		workers = append(workers, snapshot.Peer{Host: host, JobPort: snapshot.JobPort{Port: port, Use: snapshot.PortSlice}, Worker: ids[host]})
	}
	return workers
}

func usesTorchTPU(in *source.Input) bool {
	software, _ := in.Snapshot.Software.Get()
	_, installed := software.Package("torch-tpu")
	return installed || in.Env.Get(torchAddresses) != ""
}

// torchBuilders returns TorchTPU's slice builders, of which each device has one, and the ports of this host's.
// On one host it has none that another host must reach.
func torchBuilders(in *source.Input, hosts []snapshot.Peer) (builders []snapshot.Peer, own []int) {
	s := in.Snapshot
	addresses := snapshot.Variable{Value: in.Env.Get(torchAddresses)}.List()
	if len(addresses) == 0 {
		gen, _ := s.Generation()
		base := portOr(in.Env.Get("TORCH_TPU_BASE_PORT"), torchBasePort)
		for _, host := range slices.CompactFunc(hosts, func(a, b snapshot.Peer) bool { return a.Host == b.Host }) {
			for i := range len(s.GivenChips()) * max(gen.Devices, 1) {
				addresses = append(addresses, net.JoinHostPort(host.Host, strconv.Itoa(base+i)))
			}
		}
	}
	builders = sliceWorkers(s, addresses, torchBasePort)
	if len(builders) == 0 || builders[len(builders)-1].Worker == 0 {
		return nil, nil
	}
	id, _ := s.WorkerID() // the hosts use the same ports as a rule, so the first stands in
	for _, b := range builders {
		if b.Worker == max(id, 0) {
			own = append(own, b.Port)
		}
	}
	return builders, own
}

// jaxCoordinatorPort takes a job whose frameworks are out of sight for one of a current JAX.
func jaxCoordinatorPort(in *source.Input) (port int, usesJAX bool) {
	software, _ := in.Snapshot.Software.Get()
	_, installed := software.Package("jax")
	if port = coordinatorPort; jaxBefore(in.Snapshot, 0, 8, 1) {
		port = oldCoordinatorPort
	}
	return portOr(in.Env.Get("JAX_COORDINATOR_PORT"), port), installed || len(software.Frameworks()) == 0
}

// jaxBefore reports whether the job's jax is known to be older than a release.
func jaxBefore(s *snapshot.Snapshot, release ...int) bool {
	software, _ := s.Software.Get()
	jax, _ := software.Package("jax")
	version := make([]int, 3)
	_, err := fmt.Sscanf(jax.Version, "%d.%d.%d", &version[0], &version[1], &version[2])
	return err == nil && slices.Compare(version, release) < 0
}

// splitAddress reads HOST or HOST:PORT.
func splitAddress(address string, fallback int) (host string, port int) {
	address = facts.Sanitize(strings.TrimSpace(address))
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, portOr(port, fallback)
	}
	return strings.Trim(address, "[]"), fallback
}

func portOr(text string, fallback int) int {
	if port, ok := source.ParsePort(strings.TrimSpace(text)); ok {
		return port
	}
	return fallback
}
