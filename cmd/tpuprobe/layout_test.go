package main_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// mayImport lists, for a folder and those below it, the folders of ours that it
// may import. The first match counts. A name that ends in / covers those below it too.
var mayImport = []struct {
	folder  string
	allowed []string
}{
	{"libtpu/", []string{"libtpu/"}},
	{"health/triage/", nil},
	{"health/catalog/", []string{"health/triage"}},
	{"probe/snapshot/", nil},
	{"probe/logs/input/", []string{"probe/"}},
	{"probe/logs/", []string{"probe/snapshot"}},
	{"probe/", []string{"libtpu", "libtpu/metricspb", "libtpu/rpc", "probe/"}},
	{"health/", []string{"health/", "probe/snapshot", "probe/logs"}},
	{"cmd/tpuprobe/", []string{"cmd/internal/cli"}},
	{"cmd/internal/bench/", []string{"fakes", "health/catalog"}},
	{"cmd/config/", []string{"cmd/internal/text", "health/", "probe/snapshot"}},
	{"cmd/internal/reports/", []string{"health/", "probe/snapshot"}},
	{"cmd/internal/render/", []string{"cmd/internal/reports", "health/", "probe/snapshot"}},
	{"cmd/internal/remote/", []string{"cmd/internal/text", "probe/snapshot"}},
	{"cmd/internal/", []string{"cmd/config", "cmd/internal/", "health/", "probe/", "libtpu"}},
	{"fakes/", []string{"libtpu/metricspb"}},
	{"cmd/faketpu/", []string{"fakes", "cmd/internal/text"}},
	{"deploy/conformance/", []string{"deploy/conformance/"}},
	{"", nil},
}

func TestImportsFollowTheLayout(t *testing.T) {
	tree, files := os.DirFS("../.."), 0
	must(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		layer := 0
		for !strings.HasPrefix(path, mayImport[layer].folder) {
			layer++
		}
		for _, spec := range file.Imports {
			name, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/tpuprobe/tpuprobe/")
			allowed := slices.ContainsFunc(mayImport[layer].allowed, func(a string) bool {
				return name == a || strings.HasSuffix(a, "/") && strings.HasPrefix(name+"/", a)
			})
			linksOnly := spec.Name != nil && spec.Name.Name == "_"
			unsafe := !linksOnly && (name == "unsafe" || strings.Contains(name, "purego"))
			reads := slices.Contains([]string{"os", "os/exec", "net", "net/http", "syscall"}, name)
			pure := strings.HasPrefix(path, "health/") || strings.HasPrefix(path, "probe/snapshot/")
			if ours && !allowed || unsafe && !strings.HasPrefix(path, "libtpu/") || reads && pure {
				t.Errorf("%s may not import %s", path, name)
			}
		}
		return nil
	}))
	if files < 100 {
		t.Errorf("only %d files were seen", files)
	}
}
