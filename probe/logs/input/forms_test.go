package input

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// This file saves logs in each form, with other encoders than the readers use where there are any.

type saved struct{ name, content string }

func gzipped(text string) string {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

// A name with " -> " in it is that of a link.
func tarred(files ...saved) string {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Size: int64(len(f.content)), Mode: 0o644, ModTime: now}
		if name, target, isLink := strings.Cut(f.name, " -> "); isLink {
			header.Name, header.Linkname, header.Typeflag = name, target, tar.TypeSymlink
		}
		_ = w.WriteHeader(header)
		_, _ = w.Write([]byte(f.content))
	}
	_ = w.Close()
	return b.String()
}

func zipped(files ...saved) string {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for _, f := range files {
		member, _ := w.Create(f.name)
		_, _ = member.Write([]byte(f.content))
	}
	_ = w.Close()
	return b.String()
}

// A said line is one that a worker printed.
type said struct {
	worker int
	time   time.Time
	text   string
}

func (s said) pod() string   { return fmt.Sprintf("job-0-%d-x7k2p", s.worker) }
func (s said) stamp() string { return s.time.Format(time.RFC3339Nano) }

func (s said) entry() map[string]any {
	return map[string]any{
		"insertId": "x", "severity": "ERROR", "timestamp": s.stamp(), "textPayload": s.text,
		"resource": map[string]any{"labels": map[string]any{"pod_name": s.pod()}},
	}
}

func each(lines []said, form func(said) string) string {
	var b strings.Builder
	for _, s := range lines {
		b.WriteString(form(s))
	}
	return b.String()
}

func reversed(lines []said) []said {
	lines = slices.Clone(lines)
	slices.Reverse(lines)
	return lines
}

func jsonOf(v any, indent string) string {
	text, _ := json.Marshal(v)
	if indent != "" {
		text, _ = json.MarshalIndent(v, "", indent)
	}
	return string(text)
}

func asJSONArray(lines []said, indent string) string {
	var entries []any
	for _, s := range lines {
		entries = append(entries, s.entry())
	}
	return jsonOf(entries, indent)
}

func asJSONLines(lines []said) string {
	return each(lines, func(s said) string { return jsonOf(s.entry(), "") + "\n" })
}

func asYAML(lines []said) string {
	return each(lines, func(s said) string {
		text, _ := yaml.Marshal(s.entry())
		return "---\n" + string(text)
	})
}

func asCSV(lines []said, comma rune, header ...string) string {
	var b strings.Builder
	w := csv.NewWriter(&b)
	w.Comma = comma
	_ = w.Write(header)
	for _, s := range lines {
		_ = w.Write([]string{s.pod(), s.text, s.stamp()})
	}
	w.Flush()
	return b.String()
}

// asKubelet cuts each line in two, as the runtime does a long one.
func asKubelet(s said) string {
	half := len(s.text) / 2
	return s.stamp() + " stderr P " + s.text[:half] + "\n" + s.stamp() + " stderr F " + s.text[half:] + "\n"
}

func asDocker(s said) string {
	return jsonOf(map[string]string{"log": s.text + "\n", "stream": "stderr", "time": s.stamp()}, "") + "\n"
}

func asKaggle(text string) string {
	var entries []string
	for part := range slices.Chunk([]byte(text), 50) {
		entries = append(entries, jsonOf(map[string]any{"stream_name": "stderr", "time": 1.5, "data": string(part)}, "")+"\n")
	}
	return "[" + strings.Join(entries, ",") + "]"
}

func asNotebook(outputs ...map[string]any) string {
	cell := map[string]any{"cell_type": "code", "source": []string{"raise OSError('only code')\n"}, "outputs": outputs}
	return jsonOf(map[string]any{"cells": []any{cell}, "nbformat": 4}, " ")
}
