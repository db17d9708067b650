package main_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// madeUpKey is no one's. It is put together here, so that no scanner takes this file for a leak.
const madeUpKey = "q7Zr4Kp9" + "Wx2Lm5Tn" + "8Vb3Hc6J" + "d1Fg0Ys4Ae"

var leakyError = strings.ReplaceAll("RuntimeError: 401 for hf_§ with WANDB_API_KEY=§, Authorization: Bearer §, max_tokens=512, "+
	"https://x/o?X-Goog-Signature=§ and https://bob:§@db/ at gs://acme-runs/7 in projects/acme-ml-42/zones/a, project 123456789012", "§", madeUpKey)

func wantMasked(t *testing.T, what, text string) {
	t.Helper()
	if strings.Contains(text, madeUpKey[:8]) || strings.Contains(text, madeUpKey[len(madeUpKey)-8:]) || !strings.Contains(text, "hf_***") {
		t.Errorf("%s has the secret, or lacks the error:\n%s", what, text)
	}
}

func TestNoSecretLeavesALog(t *testing.T) {
	t.Parallel()
	host, log := start(t, "v6e-4"), filepath.Join(t.TempDir(), "train.log")
	frame := "Traceback (most recent call last):\n  File \"/w/train.py\", line 3, in <module>\n    login(token=\"" + madeUpKey + "\")\n"
	putFile(t, log, frame+leakyError+"\n")
	wantMasked(t, "explain's JSON", run(t, host, "explain", "-o", "json", log).stdout)
	wantMasked(t, "explain's table", run(t, host, "explain", log).stdout)
	report := run(t, host, "report", "--timeout", patientTimeout, log).stdout
	wantMasked(t, "the report", report)
	if strings.Contains(report, "acme") || strings.Contains(report, "123456789012") || !strings.Contains(report, "max_tokens=512") {
		t.Errorf("the report names the bucket or the project, or is hard to read:\n%s", report)
	}
}

func TestRunStoresNoSecretAndLeavesTheJobsOutputAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const job = `printf 'Traceback (most recent call last):\n  File "/w/train.py", line 3, in <module>\n%s\n' "$1" >&2; exit 1`
	r := run(t, start(t, "v6e-4"), "run", "--output-file", dir+"/end.json", "--state", dir+"/state", "--", "sh", "-c", job, "sh", leakyError)
	before, after, found := strings.Cut(r.stderr, leakyError+"\n")
	if !found {
		t.Fatalf("the job's own line is changed: %+v", r)
	}
	wantMasked(t, "run's own lines", before+after)
	var stored strings.Builder
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			stored.WriteString(contentOf(t, path))
		}
		return err
	}))
	wantMasked(t, "what run stored", stored.String())
}

func TestNoSecretLeavesLibtpusLog(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	logs, err := filepath.Glob(host.Root + "/tmp/tpu_logs/tpu_driver.*.log.INFO.*")
	must(t, err)
	for _, log := range logs {
		must(t, os.WriteFile(log, []byte("F0301 03:02:11.000000 4112 x.cc:1] Core halted unexpectedly: "+leakyError+"\n"), 0o644))
	}
	wantMasked(t, "the snapshot", run(t, host, "snapshot", "--timeout", patientTimeout).stdout)
	redacted := run(t, host, "snapshot", "--redact", "--timeout", patientTimeout).stdout
	if wantMasked(t, "the redacted snapshot", redacted); strings.Contains(redacted, "acme") {
		t.Errorf("a bucket or a project is left in %s", redacted)
	}
}

func TestNoSecretLeavesAnImport(t *testing.T) {
	t.Parallel()
	got, _ := importM(t, withModule(t, fmt.Sprintf("raise ValueError(%q)", leakyError)), "--python", venvPython)
	wantMasked(t, "the finding", fmt.Sprint(got))
}
