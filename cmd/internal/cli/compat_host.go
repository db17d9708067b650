package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// hostCompat is the output of compat with no framework to look up.
type hostCompat struct {
	Support     compat.Support     `json:"support"`
	Reason      string             `json:"reason,omitempty"`
	Accelerator string             `json:"accelerator,omitempty"`
	Images      []compat.Image     `json:"images,omitempty"`
	ImageFamily string             `json:"image_family,omitempty"`
	Python      string             `json:"python,omitempty"`
	Packages    []snapshot.Package `json:"packages,omitempty"`
	Library     snapshot.Library   `json:"library,omitzero"`
	Results     []health.Result    `json:"results"`
}

// compatOfHost judges the host by the rules that check uses, so that the two
// commands cannot disagree.
func (a *app) compatOfHost(ctx context.Context, host *hostFlags, asJSON bool) error {
	req := health.FitNeeds().With(snapshot.Request{Sources: []snapshot.Source{snapshot.SourceMetadata}})
	s, err := a.read(ctx, host, req)
	if err != nil {
		return err
	}
	software, _ := s.Software.Get()
	fit := health.CheckFit(s)
	out := hostCompat{
		Support: fit.Support, Reason: fit.Reason, Results: fit.Report.Results,
		Accelerator: fit.Report.Accelerator, Python: software.Python, Packages: software.Packages,
	}
	out.Library, _ = s.Library.Get()
	// JAX with no version stands for any current framework: the image goes by the chip alone.
	if answer, err := compat.Lookup(compat.Query{Framework: compat.JAX, Accelerator: out.Accelerator}); err == nil {
		out.Images, out.ImageFamily = answer.Images, answer.ImageFamily
	}
	return emitCompat(a, asJSON, out, out.sheet(), out.Support)
}

func (h *hostCompat) sheet() *compatSheet {
	s := new(compatSheet)
	s.add("Accelerator", cmp.Or(h.Accelerator, "none; to look one up, give --framework, --framework-version and --accelerator"))
	s.addImages(h.Images, h.ImageFamily)
	s.add("Python", cmp.Or(h.Python, "none found"))
	var packages []string
	for _, p := range h.Packages {
		packages = append(packages, p.Name+" "+p.Version)
	}
	s.add("Packages", cmp.Or(strings.Join(packages, ", "), "none found"))
	if h.Library.Path == "" {
		s.add("libtpu", "none found")
	} else {
		s.add("libtpu", cmp.Or(h.Library.Version, "of no package")+", at "+h.Library.Path)
	}
	for _, r := range h.Results {
		troubled := r.Status != health.Pass && r.Status != health.Skip
		if troubled && r.Summary != h.Reason {
			s.add("Note", r.Summary)
		}
		if troubled || r.Summary == h.Reason {
			s.add("Evidence", r.Evidence...)
		}
		if r.Fix != "" {
			s.add("Fix", r.Fix)
		}
	}
	switch h.Support {
	case compat.Supported:
		s.add("Answer", h.Reason)
	case compat.Unsupported:
		s.add("Answer", "does not fit: "+h.Reason)
	default:
		s.add("Answer", "not known: "+h.Reason)
	}
	return s
}
