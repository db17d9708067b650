package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) compat(ctx context.Context, args []string) error {
	fs := newFlags()
	framework := choiceFlag(fs, "framework", "", "look this framework up, in place of judging the host",
		string(compat.TensorFlow), string(compat.PyTorch), string(compat.JAX))
	version := fs.String("framework-version", "", "the framework's `VERSION`, as 2.15.0")
	accelerator := fs.String("accelerator", "", "the accelerator `TYPE`, as v4-32 or v5p (default: this host's)")
	feature := choiceFlag(fs, "feature", "", "a TensorFlow feature that the job needs", string(compat.Embedding), string(compat.SoftPlacement))
	architecture := choiceFlag(fs, "architecture", string(compat.VM), "a TPU VM or a TPU Node", string(compat.VM), string(compat.Node))
	output := outputFlag(fs, "table", "json")
	host := addHostFlags(fs)
	host.replayFlag(fs)
	if err := a.parseAlone(fs, args); err != nil {
		return err
	}
	ctx, cancel := host.deadline(ctx, defaultTimeout)
	defer cancel()

	if *framework == "" {
		for _, name := range []string{"framework-version", "accelerator", "feature", "architecture"} {
			if fs.Changed(name) {
				return fmt.Errorf("--%s needs --framework tensorflow, pytorch or jax", name)
			}
		}
		return a.compatOfHost(ctx, host, *output == "json")
	}
	if *version == "" && *framework != string(compat.JAX) {
		return fmt.Errorf("--framework %s needs --framework-version", *framework)
	}
	if *accelerator == "" {
		s, err := a.read(ctx, host, snapshot.Request{Sources: []snapshot.Source{snapshot.SourceMetadata}})
		if err != nil {
			return err
		}
		if *accelerator = s.AcceleratorType(); *accelerator == "" {
			return errors.New("no TPU shows on this machine, so name one with --accelerator, as v5p-8")
		}
	}
	answer, err := compat.Lookup(compat.Query{
		Framework:    compat.Framework(*framework),
		Version:      strings.ToLower(strings.TrimSpace(*version)),
		Accelerator:  strings.ToLower(strings.TrimSpace(*accelerator)),
		Feature:      compat.Feature(*feature),
		Architecture: compat.Architecture(*architecture),
	})
	if err != nil {
		return err
	}
	return emitCompat(a, *output == "json", answer, answerSheet(answer), answer.Support)
}

// emitCompat writes v or its sheet, and returns the exit code of the support.
func emitCompat[T any](a *app, asJSON bool, v T, sheet *compatSheet, support compat.Support) error {
	var err error
	if asJSON {
		err = emitJSON(a, v)
	} else {
		err = a.emit(sheet.Bytes())
	}
	switch {
	case err != nil || support == compat.Supported:
		return err
	case support == compat.Unsupported:
		return exitCode(1)
	}
	return exitCode(2)
}

// A compatSheet is a column of labels beside a column of values.
type compatSheet struct{ bytes.Buffer }

// add writes a line for each value, and so none for an empty list.
func (s *compatSheet) add(label string, values ...string) {
	for _, v := range values {
		fmt.Fprintf(s, "%-18s%s\n", label, snapshot.PlainText(v))
		label = ""
	}
}

func (s *compatSheet) addImages(images []compat.Image, family string) {
	var lines []string
	for _, image := range images {
		line := image.Name
		if image.Use != "" {
			line += ", " + image.Use
		}
		lines = append(lines, line+fromEdition(image.Edition))
	}
	s.add("Software version", lines...)
	if family != "" {
		s.add("Image family", family+", in the project "+snapshot.ImageProject+", for Compute Engine")
	}
}

func fromEdition(edition string) string { return "  [" + edition + "]" }

func answerSheet(answer compat.Answer) *compatSheet {
	s := new(compatSheet)
	s.add("Framework", strings.TrimSpace(string(answer.Framework)+" "+answer.Version))
	if answer.Feature != compat.Dense {
		s.add("Feature", string(answer.Feature))
	}
	if answer.Architecture == compat.Node {
		s.add("Accelerator", answer.Accelerator+", as a TPU Node")
	} else {
		s.add("Accelerator", answer.Accelerator)
	}
	s.addImages(answer.Images, answer.ImageFamily)
	if pin := answer.Libtpu; pin.Package != "" {
		s.add("libtpu", pin.Version+", as "+pin.Package+pin.Specifier+fromEdition(pin.Edition))
	} else if pin.Version != "" {
		s.add("libtpu", pin.Version+fromEdition(pin.Edition))
	} else if answer.Support == compat.Supported {
		s.add("libtpu", "not listed")
	}
	var runtimes []string
	for _, r := range answer.Runtimes {
		if r == compat.PJRT {
			runtimes = append(runtimes, "PJRT")
		} else {
			runtimes = append(runtimes, "stream executor")
		}
	}
	if len(runtimes) > 0 {
		s.add("Runtime", strings.Join(runtimes, " or "))
	}
	s.add("Note", answer.Notes...)
	verdict := strings.ReplaceAll(string(answer.Support), "-", " ")
	if answer.Reason != "" {
		verdict += ": " + answer.Reason
	}
	s.add("Answer", verdict+fromEdition(answer.Edition))
	return s
}
