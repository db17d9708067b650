package catalog

import "github.com/tpuprobe/tpuprobe/health/triage"

// pathways has the messages of a Pathways client and its servers.
var pathways = []Entry{
	{
		Code: "pathways-bad-subslice", Role: Cause, Owner: triage.Job, Action: triage.FixJob,
		Phrases: []string{"Not a valid subslice size"},
		Meaning: "the mesh asks for a part of the slice that cuts through hosts",
		Fix:     "build the mesh from whole hosts",
		Source:  "google/tunix canon-zero-tim/debug_logs",
	},
	{
		Code: "pathways-peer-lost", Role: Follows, Owner: triage.Peer, Action: triage.CheckPeer,
		Phrases: []string{
			"lost connection to peer at",
			"Compilation service has crashed or shut down",
			"DATA_LOSS: Pipe from",
		},
		Details: []string{`peer at http://machine/(?P<host>[\w.-]+)/`},
		Meaning: "a Pathways server or worker went away",
		Fix:     "read the logs of the workers and the resource manager, and their pods' events",
		Source:  "google/tunix canon-zero-tim/debug_logs",
	},
	{
		Code: "pathways-proxy-lost", Role: Follows, Owner: triage.Peer, Action: triage.CheckPeer,
		Phrases: []string{
			"Connection to IFRT proxy server was terminated",
			"IFRT proxy server disconnected",
			"GrpcClientSession: writes no longer allowed",
		},
		Unless:  []string{"disconnected: OK", "disconnected: CANCELLED"},
		Meaning: "the client lost the Pathways proxy",
		Fix:     "read the workers' and the resource manager's logs, and see whether the proxy ran out of memory",
		Source:  "google/tunix canon-zero-tim/debug_logs; jaxlib 0.10.2",
	},
	{
		Code: "pathways-proxy-unreachable", Role: Follows, Owner: triage.Peer, Action: triage.CheckPeer,
		Phrases: []string{"Unable to establish connection to ifrt_proxy server"},
		Meaning: "the Pathways proxy is not running, or JAX_BACKEND_TARGET does not lead to it",
		Fix:     "check the proxy's log, its address and its scratch bucket",
		Source:  "google/ml-workload-debugging-wiki; jaxlib 0.10.2",
	},
	{
		Code: "pathways-protocol", Role: Cause, Owner: triage.Environment, Action: triage.FixEnvironment,
		Phrases: []string{"failed to agree on the protocol version"},
		Details: []string{`client = (?P<client>\[[\d, ]+\]), server = (?P<server>\[[\d, ]+\])`},
		Meaning: "JAX and the Pathways proxy are of releases too far apart",
		Fix:     "use the Pathways images that are tagged with this JAX's version",
		Source:  "google/ml-workload-debugging-wiki",
	},
	{
		Code: "pathways-topology", Role: Cause, Owner: triage.Environment, Action: triage.FixEnvironment,
		Phrases: []string{"does not match with the expected instances"},
		Meaning: "a worker's slice is not the kind that the resource manager expects",
		Fix:     "make its instance type agree with the workers' TPU_ACCELERATOR_TYPE and TPU_TOPOLOGY_WRAP",
		Source:  "google/ml-workload-debugging-wiki",
	},
	{
		Code: "pathways-job-cancelled", Role: Follows, Owner: triage.Peer, Action: triage.CheckPeer, General: true,
		Phrases: []string{"Job cancelled due to"},
		Meaning: "Pathways cancelled the job",
		Fix:     "read the reason, and the first error of a worker before it",
		Source:  "google/ml-workload-debugging-wiki",
	},
	{
		Code: "pathways-told-to-end", Role: Follows, General: true, Stops: true,
		Phrases: []string{
			"Resource manager is being preempted",
			"forwarding to Pathways as a preemption notification",
			"Received SIGTERM in cloud environment",
		},
		Meaning: "Pathways got SIGTERM, which it always calls a preemption",
		Fix:     "see whether the main container ended first, then look for an eviction or a real preemption",
		Source:  "google/ml-workload-debugging-wiki",
	},
	{
		Code: "pathways-slice-lost", Role: Follows, Owner: triage.Peer, Action: triage.CheckPeer,
		Phrases: []string{"DATA_LOSS: Device "},
		Also:    []string{"is unplaced"},
		Meaning: "a slice dropped out; an elastic job goes on without it",
		Fix:     "find the host that the resource manager lost",
		Source:  "google/ml-workload-debugging-wiki",
	},
	{
		Code: "pathways-slices-not-ready", Role: Follows, Owner: triage.Peer, Action: triage.Retry,
		Phrases: []string{"TimeoutError: Timed out waiting for"},
		Also:    []string{"slices. Only"},
		Details: []string{`waiting for (?P<wanted>\d+) slices\. Only (?P<ready>\d+) active`},
		Meaning: "too few slices became ready; after a quick restart, workers still belong to the last session",
		Fix:     "try again in some minutes, then read the missing slices' logs",
		Source:  "google/ml-workload-debugging-wiki; libtpu 0.0.55",
	},
}
