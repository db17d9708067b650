package fakes

import "time"

const (
	theLoad     = "the devices' load"
	theEndpoint = "how the metrics port behaves"
)

// jobFault is a fault that starts the job.
func jobFault(name, suits, summary string, edit func(*plan), needs ...need) fault {
	return newFault(name, suits, summary, func(p *plan) {
		runJob(p)
		edit(p)
	}, append(needs, needChip)...)
}

func workloadFaults() []fault {
	return []fault{
		jobFault("slice-fault", "v6e-4", "the runtime reports a slice error", func(p *plan) { p.job.sliceError = true }),
		jobFault("multislice-hang", "v5p-8", "the runtime reports a hang across slices", func(p *plan) { p.job.multiSlice, p.job.hang = true, true }),
		jobFault("multislice-cancelled", "v5p-8", "the runtime reports an error across slices that is no hang", func(p *plan) { p.job.multiSlice, p.job.cancelled = true, true }),
		jobFault("core-halt", "v6e-4", "the third core has stopped with an error", func(p *plan) { p.job.haltedCore = true }),
		jobFault("stall-ended", "v6e-4", "libtpu reported a stall ten minutes ago, and the job has gone on", func(p *plan) {
			p.log = runtimeLog{age: 10 * time.Minute, stalledAt: "all-reduce.42"}
		}),
		jobFault("hbm-full", "v6e-4", "the second device's HBM is 99% full", func(p *plan) {
			p.job.loads[min(1, len(p.job.loads)-1)].hbm = p.hbmBytes() * 31 / 31.25
		}),
		jobFault("one-core", "v5e-8", "only the first device works", func(p *plan) {
			p.everyLoad(load{})
			p.job.loads[0] = load{hbm: min(9*gib, 0.6*p.hbmBytes()), duty: 85}
		}, needChips).setting(theLoad),
		jobFault("waiting-for-peers", "v4-32", "the job has been idle for all of its 40 minutes", func(p *plan) {
			p.job.age = 40 * time.Minute
			p.everyLoad(load{hbm: 0.01 * p.hbmBytes(), idle: p.job.age})
		}).setting(theLoad),
	}
}

func endpointFaults() []fault {
	mode := func(name string, m endpointMode, summary string, needs ...need) fault {
		return jobFault(name, "v6e-4", summary, func(p *plan) { p.job.endpoint = m }, needs...).setting(theEndpoint)
	}
	return []fault{
		mode("endpoint-refuses", refuses, "a job runs, and its metrics port refuses"),
		mode("endpoint-hangs", silent, "the port accepts, and never sends a byte"),
		mode("endpoint-stalls", stalls, "the port speaks gRPC, and never answers a call"),
		mode("endpoint-not-grpc", notGRPC, "a web server has the port"),
		mode("endpoint-trickles", trickles, "the port sends 25 bytes a second"),
		mode("endpoint-garbles", garbles, "the replies are not valid protobuf"),
		mode("endpoint-errors", failsCalls, "every call fails with INTERNAL"),
		mode("endpoint-omits-device", omitsDevice, "every reply leaves out the third device", needChips),
		jobFault("stray-listener", "v6e-4", "a process that holds no chip serves metrics, with a made-up core error", func(p *plan) {
			p.job.grip, p.job.locks, p.job.haltedCore = notAtAll, false, true
		}).setting(theHolder),
		mode("endpoint-old", oldRuntime, "an old runtime: the second and third method are UNIMPLEMENTED"),
	}
}
