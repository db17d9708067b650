package main_test

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health"
)

const systemSite = "/usr/local/lib/python3.12/dist-packages"

// frozen returns the name and version in a line of pip freeze, or of a wheel's address there.
func frozen(line string) (name, version string) {
	name, address, byAddress := strings.Cut(line, " @ ")
	if !byAddress {
		name, version, _ = strings.Cut(line, "==")
	} else if file, _ := url.PathUnescape(path.Base(address)); strings.HasSuffix(file, ".whl") {
		version = strings.Split(file, "-")[1]
	}
	return strings.ReplaceAll(name, "-", "_"), strings.TrimSpace(version)
}

// installFrozen replaces a site's metadata with a list's. A package that is in
// the folder of real metadata gets that, and it returns how many did.
func installFrozen(t *testing.T, site, list, realMetadata string) (genuine int) {
	old, _ := filepath.Glob(site + "/*.dist-info")
	for _, info := range old {
		must(t, os.RemoveAll(info))
	}
	for line := range strings.Lines(list) {
		name, version := frozen(strings.TrimSpace(line))
		if version == "" {
			continue
		}
		info := name + "-" + version + ".dist-info"
		metadata := "Name: " + name + "\nVersion: " + version + "\n"
		if data, err := os.ReadFile(filepath.Join(realMetadata, info, "METADATA")); realMetadata != "" && err == nil {
			metadata = string(data)
			genuine++
		}
		must(t, os.MkdirAll(filepath.Join(site, info), 0o755))
		putFile(t, filepath.Join(site, info, "METADATA"), metadata)
		if realMetadata != "" && strings.HasPrefix(name, "libtpu") && !strings.HasSuffix(version, "cleanup") {
			putFile(t, filepath.Join(site, info, "RECORD"), "libtpu/libtpu.so,,\n")
		}
	}
	return genuine
}

func TestRecordedPackageLists(t *testing.T) {
	t.Parallel()
	dir := os.Getenv("RECORDED_CASES")
	if dir == "" {
		t.Skip("set RECORDED_CASES to the folder that has hosts/index.tsv")
	}
	index, err := os.ReadFile(filepath.Join(dir, "hosts/index.tsv"))
	must(t, err)
	rows := 0
	for line := range strings.Lines(string(index)) {
		row := strings.Split(line, "\t")
		if !strings.HasSuffix(row[0], ".pip") {
			continue
		}
		rows++
		list, err := os.ReadFile(filepath.Join(dir, "hosts", row[0]))
		must(t, err)
		allowed, known := map[string]int{"preflight and cron pass": 0, "one short warning at most in preflight; cron passes": 1}[row[2]]
		if !known {
			t.Fatalf("%s: unknown verdict %q", row[0], row[2])
		}
		for _, kind := range []string{"bare", "real"} {
			t.Run(row[0]+" "+kind, func(t *testing.T) {
				t.Parallel()
				var metadata string
				if kind == "real" {
					if os.Getenv("PYTHON_FIXTURES") == "" {
						t.Skip("set PYTHON_FIXTURES; .ci/python installs the real metadata")
					}
					metadata = os.Getenv("PYTHON_FIXTURES") + "/metadata"
				}
				_, fault, _ := strings.Cut(row[1], "--fault")
				host := start(t, strings.Fields(row[1])[0], strings.Fields(fault)...)
				if n := installFrozen(t, host.Root+systemSite, string(list), metadata); n == 0 && metadata != "" {
					t.Fatal("no package of this list has real metadata; add its jax to .ci/python")
				}
				for profile, most := range map[string]int{"preflight": allowed, "cron": 0} {
					args := []string{"--profile", profile, "--timeout", patientTimeout}
					if strings.HasSuffix(row[3], "partial") { // it leaves out numpy and the like, which its job had
						args = append(args, "--skip", "requirements")
					}
					report, code := check(t, host, args...)
					troubled := slices.DeleteFunc(slices.Clone(report.Results), func(r health.Result) bool { return r.Status == health.Pass || r.Status == health.Skip })
					t.Logf("%s: %+v", profile, troubled)
					if code != 0 || len(troubled) > most || most > 0 && len(troubled) > 0 && len(troubled[0].Summary) > 120 {
						t.Errorf("%s exits %d; want %s", profile, code, row[2])
					}
					if !slices.ContainsFunc(report.Results, func(r health.Result) bool { return r.Rule == "libtpu-found" && r.Status == health.Pass }) {
						t.Errorf("%s did not find libtpu", profile)
					}
				}
			})
		}
	}
	if rows == 0 {
		t.Error("the index has no package lists")
	}
}

func TestTheGateSaysWhatItJudged(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ fault, args, says string }{
		{"", "check --profile preflight -- true", "the job's Python cannot be told"},
		{"containers-only", "check --profile preflight", "no TPU framework is installed for /usr/bin/python3"},
		{"cpu-jax", "check --profile preflight", ": /usr/bin/python3 -m pip install"},
	} {
		r := run(t, start(t, "v6e-4", strings.Fields(tt.fault)...), strings.Fields(tt.args)...)
		if out := r.stdout + r.stderr; !strings.Contains(out, tt.says) {
			t.Errorf("%+v: got %+v", tt, r)
		}
	}
}
