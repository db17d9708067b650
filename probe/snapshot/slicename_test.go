package snapshot

import "testing"

func TestASliceHasANameAndNoAddress(t *testing.T) {
	list := func(hosts string) Fact[Env] { return Known(Env{{"TPU_WORKER_HOSTNAMES", hosts}}, Origin{}) }
	created := Known(Env{{"TPU_NODE_ID", "my-tpu"}}, Origin{})
	for want, s := range map[string]Snapshot{
		"given":          {Slice: "given", TPUEnv: created, Hostname: "t1v-n-0a-w-1"},
		"my-tpu":         {TPUEnv: created, Hostname: "t1v-n-0a-w-1", Env: list("10.0.0.1,10.0.0.2")},
		"t1v-n-0a":       {Hostname: "t1v-n-0a-w-1.internal", Env: list("10.0.0.1,10.0.0.2")},
		"job-0.job":      {Hostname: "job-1", Env: list("job-0.job,job-1.job")},
		"slice-f8b9b4a4": {Hostname: "node", Env: list("10.0.0.1,10.0.0.2")},
		"alone":          {Hostname: "alone", Env: list("10.0.0.1")},
	} {
		if got := s.SliceName(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
