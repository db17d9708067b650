package render

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A BugReport is what a stranger needs to know of a host and of a job's end.
type BugReport struct {
	Release  string // tpuprobe's own version
	Snapshot *snapshot.Snapshot
	Reports  []health.Report
	Logs     explain.Report
}

// Markdown returns it for a bug tracker. All that other programs wrote stands
// in code blocks, where no tracker makes a link or a mention of it.
func (r BugReport) Markdown() []byte {
	var b bytes.Buffer
	b.WriteString("## tpuprobe report\n\nNames and addresses are replaced, and credentials are masked.\n")
	section(&b, "Versions", r.versions())
	env, _ := r.Snapshot.Env.Get()
	var variables bytes.Buffer
	for _, v := range env {
		fmt.Fprintln(&variables, shortened(snapshot.PlainText(v.String()), 1000))
	}
	section(&b, "Variables", variables.Bytes())
	for _, report := range r.Reports {
		section(&b, "Findings: "+string(report.Profile), reportTable(report, cmp.Or(report.Accelerator, "this host"), Style{}, false, ""))
	}
	if r.Logs.Files == 0 {
		section(&b, "Logs", []byte("no log was read\n"))
		return b.Bytes()
	}
	section(&b, "Logs", Judgement(r.Logs, Style{}))
	if r.Logs.Cause != nil {
		var lines bytes.Buffer
		for _, f := range append([]explain.Finding{*r.Logs.Cause}, r.Logs.Followed[:min(len(r.Logs.Followed), explainMost)]...) {
			fmt.Fprintln(&lines, snapshot.PlainText(fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Text)))
		}
		section(&b, "The lines in full", lines.Bytes())
	}
	return b.Bytes()
}

func (r BugReport) versions() []byte {
	var b bytes.Buffer
	add := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%-15s %s\n", snapshot.PlainText(name), snapshot.PlainText(value))
		}
	}
	s := r.Snapshot
	kernel, _ := s.Kernel.Get()
	place, _ := s.Place.Get()
	plugin, _ := s.Plugin.Get()
	software, _ := s.Software.Get()
	add("tpuprobe", r.Release)
	add("kernel", cmp.Or(kernel, "unknown ("+s.Kernel.Gap().String()+")"))
	add("accelerator", cmp.Or(s.AcceleratorType(), acceleratorText(s))+", "+countOf(len(s.Chips()), "chip", "chips")+" on this host")
	add("place", string(place))
	add("libtpu", libtpuVersionText(s))
	add("libtpu build", plugin.Build)
	add("PJRT", plugin.APIVersion)
	add("Python", strings.TrimSpace(software.Python+" "+software.Kind))
	for _, p := range software.Packages {
		if p.Name != "libtpu" || p.Version != s.LibtpuVersion() {
			add(p.Name, p.Version)
		}
	}
	return b.Bytes()
}

// section writes text under a heading, in a fence that no text can close.
func section(b *bytes.Buffer, title string, text []byte) {
	if len(text) == 0 {
		return
	}
	fence := "```"
	for bytes.Contains(text, []byte(fence)) {
		fence += "```"
	}
	fmt.Fprintf(b, "\n### %s\n\n%stext\n%s%s\n", title, fence, text, fence)
}
