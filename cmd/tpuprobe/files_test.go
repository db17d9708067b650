package main_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Each of these folders was saved by a release. Never rewrite them.
var releases = []string{"testdata/schema1/", "testdata/release2/", "testdata/release3/"}

const (
	savedSnapshot = "testdata/schema1/snapshot.json"
	savedConfig   = "testdata/schema1/config.yaml"
)

func contentOf(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// keeps wants every key and value of the old JSON in the new, which may have more keys.
func keeps(t *testing.T, path string, old, now any) {
	t.Helper()
	switch old := old.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		for key, value := range old {
			keeps(t, path+"."+key, value, object[key])
		}
	case []any:
		list, _ := now.([]any)
		if len(list) != len(old) {
			t.Fatalf("%s had %d items, and has %d", path, len(old), len(list))
		}
		for i := range old {
			keeps(t, path+"[]", old[i], list[i])
		}
	default:
		if old != now {
			t.Errorf("%s was %v, and is %v", path, old, now)
		}
	}
}

// keepsJSON is keeps for the JSON in a file and in a text.
func keepsJSON(t *testing.T, path string, text []byte) {
	t.Helper()
	var old, now any
	must(t, json.Unmarshal([]byte(contentOf(t, path)), &old), json.Unmarshal(text, &now))
	keeps(t, path, old, now)
}

func TestWhatAReleaseSavedOpensWhole(t *testing.T) {
	t.Parallel()
	for _, dir := range releases {
		s, err := snapshot.Decode([]byte(contentOf(t, dir+"snapshot.json")))
		var report health.Report
		must(t, err, json.Unmarshal([]byte(contentOf(t, dir+"report.json")), &report))
		for name, decoded := range map[string]any{"snapshot.json": s, "report.json": report} {
			again, err := json.Marshal(decoded)
			must(t, err)
			keepsJSON(t, dir+name, again)
		}

		// Wording may change, and rules may be added.
		replayed, code := check(t, start(t, "v2-8"), "--from", dir+"snapshot.json", "--config", dir+"config.yaml")
		for _, old := range report.Results {
			if now := resultOf(t, replayed, old.Rule); now.Status != old.Status || old.Code != "" && now.Code != old.Code || (now.Silenced == nil) != (old.Silenced == nil) {
				t.Errorf("was %+v, and is %+v", old, now)
			}
		}
		if replayed.Status != report.Status || code != 1 {
			t.Errorf("the verdict was %v, and is %v with exit %d", report.Status, replayed.Status, code)
		}
	}
}

func TestSavedPiecesOpenWhole(t *testing.T) {
	t.Parallel()
	for _, dir := range releases[1:] {
		var saved, replayed health.SliceReport
		r := run(t, start(t, "v2-8"), "slice", "-o", "json", dir+"pieces.txt")
		must(t, json.Unmarshal([]byte(contentOf(t, dir+"slice.json")), &saved), json.Unmarshal([]byte(r.stdout), &replayed))
		again, err := json.Marshal(saved)
		must(t, err)
		keepsJSON(t, dir+"slice.json", again)
		was, _ := saved.Lead()
		now, _ := replayed.Lead()
		sameCause := now.Code == was.Code && slices.Equal(now.Subjects.Workers, was.Subjects.Workers)
		if r.code != 1 || replayed.Hosts != saved.Hosts || !sameCause {
			t.Errorf("%d hosts gave %+v, and now %d give %+v", saved.Hosts, was, replayed.Hosts, now)
		}
	}
}

func TestASavedStateFolderOpensWhole(t *testing.T) {
	t.Parallel()
	for _, dir := range releases[1:] {
		cmd := exec.Command(binary, "history", "--state", "state", "-o", "json")
		cmd.Dir = dir
		told, err := cmd.Output()
		must(t, err)
		keepsJSON(t, dir+"history.json", told)
	}
}

func TestASavedLogFolderOpensWhole(t *testing.T) {
	t.Parallel()
	const ends = `{"outcome": "failed", "last_step": {"step": 3}, "attempts": [
		{"outcome": "hung", "cause": {"subjects": {}, "where": {"line": 5}}},
		{"outcome": "failed", "cause": {"owner": "job", "subjects": {"workers": [0]}, "where": {"line": 6}}}]}`
	var want, got any
	r := run(t, start(t, "v2-8"), "explain", "-o", "json", "testdata/release3/logs")
	must(t, json.Unmarshal([]byte(ends), &want), json.Unmarshal([]byte(r.stdout), &got))
	keeps(t, "logs", want, got)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(s))
			return s
		}
	}
	var indented bytes.Buffer
	must(t, json.Indent(&indented, []byte(contentOf(t, savedSnapshot)), "", "  "))
	host := start(t, "v2-8")
	results := func(save func(string) string) (all []result) {
		dir := t.TempDir()
		config, list := filepath.Join(dir, "config"), filepath.Join(dir, "list")
		putFile(t, config, save(contentOf(t, savedConfig)))
		putFile(t, list, save("# one host\n"+dir+"/snapshot\n"))
		for _, text := range []string{contentOf(t, savedSnapshot), indented.String()} {
			putFile(t, dir+"/snapshot", save(text))
			all = append(all, run(t, host, "check", "-o", "json", "--config", config, "--from", dir+"/snapshot"), run(t, host, "slice", "-o", "json", "--config", config, "@"+list))
		}
		return all
	}
	clean := results(func(s string) string { return s })
	for _, r := range clean {
		if r.code != 1 || !strings.Contains(r.stdout, "slow-transfers") {
			t.Fatalf("%+v", r)
		}
	}
	for name, save := range map[string]func(string) string{
		"CRLF":             crlf,
		"BOM":              func(s string) string { return "\ufeff" + s },
		"UTF-16":           utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"blank lines":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", " \n\n") },
		"no final newline": strings.TrimSpace,
		"letter case":      strings.NewReplacer(`"kind"`, `"Kind"`, `"known"`, `"KNOWN"`, "skip", "Skip", "fail", "FAIL").Replace,
	} {
		if diff := cmp.Diff(clean, results(save), cmp.AllowUnexported(result{})); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
