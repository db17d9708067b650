package main_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// codeBlock returns a page's first block in a language.
func codeBlock(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", page))
	_, rest, found := strings.Cut(string(text), "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no %s block: %v", page, language, err)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func TestDocumentedProgramLoadsLibtpuInAChild(t *testing.T) {
	source, program := filepath.Join(t.TempDir(), "main.go"), filepath.Join(t.TempDir(), "launcher")
	if err := os.WriteFile(source, []byte(codeBlock(t, "docs/go.md", "go")), 0o644); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("go", "build", "-o", program, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for fault, want := range map[string]string{
		"left-lock":   "v6e-4 pass\n",
		"job":         "v6e-4 fail\n4 of 4 chips are held by python3",
		"lib-no-pjrt": "v6e-4 fail\nlibtpu has no GetPjrtApi",
	} {
		host := start(t, "v6e-4", fault)
		_, port, _ := strings.Cut(host.MetricsAddr, ":")
		putFile(t, host.Root+"/proc/sys/net/ipv4/ip_local_reserved_ports", port+"\n")
		cmd := exec.Command(program)
		cmd.Env = append(host.Env(), "TPU_RUNTIME_METRICS_PORTS="+port)
		if r := finish(t, host, cmd); r.code != 0 || !strings.HasPrefix(r.stdout, want) {
			t.Errorf("%s: got %+v, want %q", fault, r, want)
		}
		calls, err := os.ReadFile(host.Library.CallLog)
		loads := regexp.MustCompile(`dlopen pid=(\d+)`).FindAllStringSubmatch(string(calls), -1)
		if len(loads) == 0 || slices.ContainsFunc(loads, func(load []string) bool { return load[1] == strconv.Itoa(cmd.Process.Pid) }) {
			t.Errorf("%s: want every load outside process %d; got %q, %v", fault, cmd.Process.Pid, loads, err)
		}
	}
}

func TestDocumentedConfigWorks(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte(codeBlock(t, "docs/config.md", "yaml")), 0o644); err != nil {
		t.Fatal(err)
	}
	report, code := check(t, start(t, "v6e-4", "busy-server"), "--config", config)
	if lead, _ := report.Lead(); code != 1 || lead.Rule != "hbm-pressure" {
		t.Errorf("94%% of HBM should fail: exit %d, %+v", code, report)
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md", "../../CHANGELOG.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			target := filepath.Join(filepath.Dir(page), link[1])
			if link[1] == "" {
				target = page
			}
			content, _ := os.ReadFile(target)
			heading := regexp.MustCompile("(?im)^#+ \\W*" + strings.ReplaceAll(link[2], "-", `\W+`) + `\W*$`)
			if _, err := os.Stat(target); err != nil || link[2] != "" && !heading.Match(content) {
				t.Errorf("%s: broken link %s", page, link[0])
			}
		}
	}
}
