package main_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health/compat"
)

func TestCompat(t *testing.T) {
	for _, tt := range []struct {
		fault, args string
		code        int
		says        string // separated by "|"
	}{
		{"no-tpu", "--framework tensorflow --framework-version 2.15.0 --accelerator v5p-8", 0, "tpu-vm-tf-2.15.0-pjrt|1.9.0|PJRT|as of TensorFlow 2.16.1"},
		{"no-tpu", "--framework TensorFlow --framework-version 2.16.1 --accelerator V4-32 --feature embedding", 0, "tpu-vm-tf-2.16.1-se|stream executor"},
		{"no-tpu", "--framework tensorflow --framework-version 2.16.1 --accelerator v5e-8 --feature embedding", 1, "v5e chips lack the embedding API"},
		{"no-tpu", "--framework tensorflow --framework-version 2.99 --accelerator v4-8", 2, "not known"},
		{"no-tpu", "--framework pytorch --framework-version 1.13 --accelerator v3-8 --architecture node", 0, "pytorch-1.13"},
		{"no-tpu", "--framework jax --framework-version 0.6.2 --accelerator v4-8", 0, "tpu-ubuntu2204-base|tpu-vm-v4-base, the older name|libtpu==0.0.17.*"},
		{"no-tpu", "--framework jax", 2, "--accelerator"},
		{"no-tpu", "--framework pytorch --accelerator v4", 2, "--framework-version"},
		{"no-tpu", "--accelerator v4-8", 2, "needs --framework"},
		{"no-tpu", "--framework jax --accelerator h100", 2, `"h100" is not a known accelerator`},
		{"no-tpu", "", 1, "no TPU"},
		{"job", "--framework jax --framework-version 0.10.2", 0, "v6e-4|v2-alpha-tpuv6e|0.0.42"},
		{"job", "", 0, "v6e-4|v2-alpha-tpuv6e|jax 0.10.2|0.0.42|fit together"},
		{"job", "-o json", 0, `"support":"supported"|"version":"0.0.42"`},
		{"containers-only", "", 0, "no TPU framework"},
		{"cpu-jax", "", 1, `does not fit|pip install "jax[tpu]==0.10.2"`},
		{"tf-no-tpu-build", "", 1, "does not fit|tensorflow 2.18.0|tensorflow-tpu"},
		{"no-tpu", "--framework jax --framework-version 0.6.2 --accelerator tpu7x-8", 1, "0.7.0"},
		{"version-skew", "", 1, "does not fit|0.0.7.1|0.0.17"},
	} {
		t.Run(tt.fault+" "+tt.args, func(t *testing.T) {
			r := run(t, start(t, "v6e-4", tt.fault), append([]string{"compat"}, strings.Fields(tt.args)...)...)
			t.Log("\n" + r.stdout + r.stderr)
			if r.code != tt.code {
				t.Errorf("exit code %d, want %d", r.code, tt.code)
			}
			for want := range strings.SplitSeq(tt.says, "|") {
				if !strings.Contains(r.stdout+r.stderr, want) {
					t.Errorf("the output lacks %q", want)
				}
			}
		})
	}
}

// A versionsReference is the Markdown that the tables were compiled from.
type versionsReference struct {
	t    *testing.T
	host *fakes.Host
	text string
}

// rows returns the cells of the table whose heading starts so.
func (ref versionsReference) rows(heading string) (rows [][]string) {
	_, table, _ := strings.Cut(ref.text, "\n"+heading)
	table, _, _ = strings.Cut(table, "\n\n")
	lines := strings.Split(table, "\n")
	if len(lines) < 3 {
		ref.t.Fatalf("the reference has no table %q", heading)
	}
	for _, line := range lines[2:] {
		cells := strings.Split(line[1:len(line)-1], "|")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		rows = append(rows, cells)
	}
	return rows
}

// find returns the groups of each match in the text, of which there must be n.
func (ref versionsReference) find(pattern string, n int) [][]string {
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(ref.text, -1)
	if len(found) != n {
		ref.t.Fatalf("%s matches %d times, want %d", pattern, len(found), n)
	}
	return found
}

func (ref versionsReference) ask(framework, version, accelerator string, more ...string) (answer compat.Answer, images []string) {
	args := append([]string{"compat", "-o", "json", "--framework", framework, "--framework-version", version, "--accelerator", accelerator}, more...)
	r := run(ref.t, ref.host, args...)
	if err := json.Unmarshal([]byte(r.stdout), &answer); err != nil {
		ref.t.Fatalf("%v: %v\n%s", args, err, r.stderr)
	}
	if want := slices.Index([]compat.Support{compat.Supported, compat.Unsupported, compat.NotKnown}, answer.Support); r.code != want {
		ref.t.Errorf("%v exits with %d for %q", args, r.code, answer.Support)
	}
	for _, image := range answer.Images {
		images = append(images, image.Name)
	}
	return answer, images
}

// expect checks the images of a query. With none, it must not be known.
func (ref versionsReference) expect(want []string, framework, version, accelerator string, more ...string) compat.Answer {
	answer, images := ref.ask(framework, version, accelerator, more...)
	if !slices.Equal(images, want) || len(want) > 0 && answer.Support != compat.Supported || len(want) == 0 && answer.Support != compat.NotKnown {
		ref.t.Errorf("got %+v, want the images %q", answer, want)
	}
	return answer
}

func backquoted(cell string) (names []string) {
	for i, part := range strings.Split(cell, "`") {
		if i%2 == 1 {
			names = append(names, part)
		}
	}
	return names
}

func TestCompatReproducesTheReference(t *testing.T) {
	cases := os.Getenv("RECORDED_CASES")
	if cases == "" {
		t.Skip("set RECORDED_CASES to the folder of recorded cases")
	}
	text, err := os.ReadFile(filepath.Join(cases, "..", "reference", "versions.md"))
	if err != nil {
		t.Fatal(err)
	}
	ref := versionsReference{t, start(t, "v6e-4", "no-tpu"), string(text)}
	ref.checkTensorFlow()
	ref.checkRuntimes()
	ref.checkImages()
	ref.checkPins()
}

func (ref versionsReference) checkTensorFlow() {
	for _, row := range ref.rows("| TensorFlow | libtpu.so") {
		version, onV4 := row[0], backquoted(row[3])
		if row[3] == "same" {
			onV4 = backquoted(row[2])
		}
		if answer := ref.expect(backquoted(row[2]), "tensorflow", version, "v3-8"); answer.Libtpu.Version != row[1] {
			ref.t.Errorf("got %+v, want libtpu %q", answer, row[1])
		}
		ref.expect(onV4, "tensorflow", version, "v4")
		ref.expect(backquoted(row[4]), "tensorflow", version, "v2-8", "--architecture=node")
		if strings.Contains(row[3], "-pod-") {
			ref.expect(onV4[:1], "tensorflow", version, "v4-8")
			ref.expect(onV4[1:], "tensorflow", version, "v4-32")
		}
	}
}

func (ref versionsReference) checkRuntimes() {
	for _, row := range ref.rows("| chip | feature") {
		var feature []string
		if strings.Contains(row[1], "embedding") {
			feature = []string{"--feature=embedding"}
		} else if strings.Contains(row[1], "soft") {
			feature = []string{"--feature=soft-placement"}
		}
		for _, chip := range strings.Fields(strings.Replace(row[0], "to", "v3", 1)) {
			current, _ := ref.ask("tensorflow", "2.16.1", chip, feature...)
			old, _ := ref.ask("tensorflow", "2.14.1", chip, feature...)
			pjrt, se := row[2] == "yes", row[3] == "yes"
			if slices.Contains(current.Runtimes, compat.PJRT) != pjrt || slices.Contains(current.Runtimes, compat.StreamExecutor) != se ||
				(current.Support == compat.Unsupported) == (pjrt || se) || (old.Support == compat.Unsupported) == se {
				ref.t.Errorf("for the row %q got %+v and %+v", row, current, old)
			}
		}
	}
}

func (ref versionsReference) checkImages() {
	columns := [][]string{1: {"v2", "v3"}, 2: {"v4"}, 3: {"v5e", "v5p"}}
	older := make(map[string][]string)
	for _, row := range ref.rows("| | v2, v3") {
		versions, isPyTorch := strings.CutPrefix(row[0], "PyTorch ")
		list := strings.Split(versions, ", ")
		for _, version := range list {
			// A cell for several versions gives the name of the first, "and so on".
			name := func(cell string) []string {
				names := backquoted(strings.Replace(cell, list[0]+"` and so on", version+"`", 1))
				return names[:min(1, len(names))]
			}
			for column, chips := range columns {
				for _, chip := range chips {
					if isPyTorch {
						ref.expect(name(row[column]), "pytorch", version, chip)
					} else {
						older[chip] = name(row[column])
					}
				}
			}
			if isPyTorch {
				ref.expect(name(row[4]), "pytorch", version, "v3-8", "--architecture=node")
			} else {
				ref.expect(row[4:], "jax", "", "v3-8", "--architecture=node")
			}
		}
	}
	for _, row := range ref.rows("| chip | software version") {
		for chip := range strings.SplitSeq(row[0], ", ") {
			ref.expect(backquoted(row[1]), "pytorch", "2.9", chip)
			ref.expect(slices.Compact(append(backquoted(row[1]), older[chip]...)), "jax", "0.10.2", chip)
		}
	}
}

func (ref versionsReference) checkPins() {
	pinned := func(framework, version, libtpu string) compat.Pin {
		answer, _ := ref.ask(framework, version, "v4-8")
		if answer.Support != compat.Supported || answer.Libtpu.Version != libtpu {
			ref.t.Errorf("got %+v, want libtpu %s", answer, libtpu)
		}
		return answer.Libtpu
	}
	for _, row := range ref.rows("| jax | libtpu") {
		for pair := range slices.Chunk(row, 2) {
			for _, version := range strings.Fields(strings.ReplaceAll(pair[0], ",", "")) {
				exact := strings.HasPrefix(version, "0.4.") || slices.Contains([]string{"0.5.0", "0.5.1", "0.7.2"}, version)
				if pin := pinned("jax", version, pair[1]); strings.HasSuffix(pin.Specifier, ".*") == exact {
					ref.t.Errorf("jax %s has the pin %s", version, pin.Specifier)
				}
			}
		}
	}
	for _, m := range ref.find("(0\\.4\\.\\d+) (?:takes )?`(?:0.1.dev2024|…)(\\d{4})`", 5) {
		pinned("jax", m[1], "0.1.dev2024"+m[2])
	}
	for _, m := range ref.find("\\b(2\\.\\d(?:\\.\\d)?) takes `?(0[.0-9dev]*\\d)", 5) {
		pinned("pytorch", m[1], m[2])
	}
}
