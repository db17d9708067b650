package redact

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`File "/home/carol/work/carol-venv/x.py", line 3 of carol`:                                                                              `File "/home/user1/work/user1-venv/x.py", line 3 of user1`,
		"/tmp/tpu_logs/tpu_driver.t1v-n-5d3a-w-7.carol.log.INFO.20260331":                                                                       "/tmp/tpu_logs/tpu_driver.host1-w-7.user1.log.INFO.20260331",
		"peer ipv4:10.130.0.9:8471, then 10.130.0.10 and 10.130.0.9.":                                                                           "peer ipv4:198.18.0.1:8471, then 198.18.0.2 and 198.18.0.1.",
		"to [2600:1900:4000:12::7]:8471 and fd20::5":                                                                                            "to [2001:db8::1]:8471 and 2001:db8::2",
		"dial run-7-slice-job-0-2.run-7:8482 as run-7-slice-job-0-2":                                                                            "dial host1:8482 as host1",
		"no route to big.us-east5-a.c.secret.internal":                                                                                          "no route to host1",
		"carol@trainer-a:~$ ls":                                                                                                                 "user1@host1:~$ ls",
		"carol@vm:~$ recreate the VM":                                                                                                           "user1@vm:~$ recreate the VM",
		"connect to coordinator:8476 failed":                                                                                                    "connect to host1:8476 failed",
		"open gs://acme-ckpt/run/3: bucket 'acme-ckpt', /gcs/acme-ckpt/x, s3://other.data":                                                      "open gs://bucket1/run/3: bucket 'bucket1', /gcs/bucket1/x, s3://bucket2",
		"GET https://storage.googleapis.com/storage/v1/b/corpus/o/x for corpus_size":                                                            "GET https://storage.googleapis.com/storage/v1/b/bucket1/o/x for corpus_size",
		"https://storage.googleapis.com/acme-data/x https://acme-logs.storage.googleapis.com/y":                                                 "https://storage.googleapis.com/bucket1/x https://bucket2.storage.googleapis.com/y",
		"denied on projects/acme-ml-42/locations/us-east5, in acme-ml-42_cloudbuild":                                                            "denied on projects/project1/locations/us-east5, in project1_cloudbuild",
		"not used in project 123456789012 before, as 123456789012-compute":                                                                      "not used in project project1 before, as project1-compute",
		"pull us-docker.pkg.dev/acmeml/r/i, gcr.io/acme-two/i --project=acmethree":                                                              "pull us-docker.pkg.dev/project1/r/i, gcr.io/project2/i --project=project3",
		`{"project_id": "acme-ml", "consumer": "projects/998877665544"}`:                                                                        `{"project_id": "project1", "consumer": "projects/project2"}`,
		"as ci@acme-ml.iam.gserviceaccount.com in acme-ml":                                                                                      "as user1@host1 in host1",
		"/src/projects/maxtext/train.py: the project failed, bucket size 128, bucket_size=4, bucket=2048":                                       "",
		"libtpu 0.0.17.1 at 0000:00:04.0, 03:02:11 core.py:1231 x.cc:2490 absl::Status 127.0.0.1:8431 localhost:8431 [::]:8353 169.254.169.254": "",
	} {
		if want == "" {
			want = text
		}
		r := New()
		if r.LearnText(text); r.Text(text) != want {
			t.Errorf("got  %s\nwant %s", r.Text(text), want)
		}
	}
}

func TestANameThatIsAlsoATermBreaksNothing(t *testing.T) {
	s := &snapshot.Snapshot{
		Hostname: "v6e-4",
		Self:     snapshot.Known(snapshot.Caller{User: "tpu"}, snapshot.Origin{}),
		Lock:     snapshot.Known(snapshot.Lock{File: snapshot.File{Owner: "dev"}}, snapshot.Origin{}),
		Nodes:    snapshot.Known([]snapshot.Node{{Path: "/dev/vfio/0"}}, snapshot.Origin{}),
		Env: snapshot.Known(snapshot.Env{
			{Name: "JAX_PLATFORMS", Value: "tpu"}, {Name: "TPU_ACCELERATOR_TYPE", Value: "v6e-4"}, {Name: "TPU_WORKER_HOSTNAMES", Value: "w1,10.0.0.2,v6e-4"},
		}, snapshot.Origin{}),
	}
	r := New()
	if err := r.LearnSnapshot(s); err != nil {
		t.Fatal(err)
	}
	redacted, err := Value(r, s)
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(redacted)
	for _, want := range []string{`"hostname":"host1"`, `"user":"user1"`, `"owner":"user2"`, `"/dev/vfio/0"`, `"value":"tpu"`, `"value":"v6e-4"`, `"host2,198.18.0.1,host1"`} {
		if !strings.Contains(string(got), want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
}
