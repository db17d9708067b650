package main_test

import (
	"debug/buildinfo"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Each linked module costs every probe start-up time and memory, whether or not the command
// uses it. Before adding one, compare: make bench BENCHFLAGS='-only start'.
func TestOnlyTheseModulesAreLinked(t *testing.T) {
	want := []string{
		"github.com/agnivade/levenshtein",
		"github.com/creack/pty",
		"github.com/cyphar/filepath-securejoin",
		"github.com/ebitengine/purego",
		"github.com/fatih/color",
		"github.com/go-json-experiment/json",
		"github.com/mattn/go-colorable",
		"github.com/mattn/go-isatty",
		"github.com/munnerz/goautoneg",
		"github.com/pelletier/go-toml/v2",
		"github.com/prometheus/client_model",
		"github.com/prometheus/common",
		"github.com/prometheus/procfs",
		"github.com/rivo/uniseg",
		"github.com/spf13/pflag",
		"go.yaml.in/yaml/v3",
		"golang.org/x/net",
		"golang.org/x/sys",
		"golang.org/x/term",
		"golang.org/x/text",
		"google.golang.org/genproto/googleapis/rpc",
		"google.golang.org/grpc",
		"google.golang.org/protobuf",
		"mvdan.cc/sh/v3",
	}
	info, err := buildinfo.ReadFile(binary)
	must(t, err)
	var got []string
	for _, module := range info.Deps {
		got = append(got, module.Path)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the linked modules changed (-want +got):\n%s", diff)
	}
}

// See package early. An import that libtpu gains can move the child's work behind these.
func TestTheChildForLibtpuEndsBeforeTheCostlyPackagesStart(t *testing.T) {
	cmd := &exec.Cmd{Path: binary, Args: []string{"tpuprobe-libtpu", "libtpu.so", "no request"}, Env: []string{"GODEBUG=inittrace=1"}}
	out, _ := cmd.CombinedOutput() // it refuses the request
	if !strings.Contains(string(out), "init os @") || !strings.Contains(string(out), "parse the request") {
		t.Fatalf("no child ran:\n%s", out)
	}
	for _, costly := range []string{"google.golang.org/grpc", "github.com/prometheus/procfs", "go.yaml.in/yaml/v3", "net/http"} {
		if strings.Contains(string(out), "init "+costly+" @") {
			t.Errorf("the child initialises %s", costly)
		}
	}
}
