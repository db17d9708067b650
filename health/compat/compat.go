// Package compat says which VM image, runtime and libtpu go with a framework
// and a TPU. It answers from tables, and what they lack is not known: it never
// guesses from a neighbouring version.
package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/pep440"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Framework runs models on a TPU.
type Framework string

// The frameworks.
const (
	TensorFlow Framework = "tensorflow"
	PyTorch    Framework = "pytorch"
	JAX        Framework = "jax"
)

// A Feature is a part of TensorFlow that only some runtimes have.
type Feature string

// The features.
const (
	Dense         Feature = ""               // none: ordinary dense computation
	Embedding     Feature = "embedding"      // the TPU embedding API
	SoftPlacement Feature = "soft-placement" // tf.summary or tf.print with soft device placement
)

// An Architecture is the way that a program reaches its TPU.
type Architecture string

// The architectures.
const (
	VM   Architecture = "vm"   // it runs on the TPU's host
	Node Architecture = "node" // it runs on another VM, and reaches the TPU over the network
)

// A Runtime is the layer between a framework and libtpu.
type Runtime string

// The runtimes.
const (
	PJRT           Runtime = "pjrt"
	StreamExecutor Runtime = "stream-executor"
)

// A Query is a combination to look up.
type Query struct {
	Framework    Framework    `json:"framework"`
	Version      string       `json:"framework_version,omitempty"` // "nightly" too for PyTorch; optional for JAX
	Accelerator  string       `json:"accelerator"`                 // a type ("v4-32") or a generation ("v4")
	Feature      Feature      `json:"feature,omitempty"`
	Architecture Architecture `json:"architecture"` // empty for VM
}

// Support says whether a combination works.
type Support string

// The kinds of support.
const (
	Supported   Support = "supported"
	Unsupported Support = "unsupported" // the tables rule it out
	NotKnown    Support = "not-known"   // the tables do not say
)

// An Answer is what the tables say of a query. One that is [NotKnown] still
// has the parts that they do list.
type Answer struct {
	Query
	Support Support `json:"support"`
	Reason  string  `json:"reason,omitempty"` // why it is not Supported
	Images  []Image `json:"images,omitempty"` // the one to prefer first
	// ImageFamily, in [snapshot.ImageProject], is for a VM that is created in Compute Engine.
	ImageFamily string    `json:"image_family,omitempty"`
	Runtimes    []Runtime `json:"runtimes,omitempty"`
	Libtpu      Pin       `json:"libtpu,omitzero"`
	Notes       []string  `json:"notes,omitempty"`
	Edition     string    `json:"edition"` // the source of Support and Runtimes
}

// An Image is a software version to create a TPU with.
type Image struct {
	Name    string `json:"name"`
	Use     string `json:"use,omitempty"` // what sets it apart from the others
	Edition string `json:"edition"`
}

// Lookup answers q. The error is for a query that makes no sense.
func Lookup(q Query) (Answer, error) {
	q.Architecture = cmp.Or(q.Architecture, VM)
	gen, chips, ok := snapshot.ParseAcceleratorType(q.Accelerator)
	if !ok {
		gen, ok = snapshot.GenerationByName(q.Accelerator)
	}
	if err := q.validate(); err != nil {
		return Answer{}, err
	}
	if !ok {
		return Answer{}, fmt.Errorf("%q is not a known accelerator: want a type such as v4-32, v5litepod-8 or v6e-4, or a generation such as v5p", q.Accelerator)
	}
	a := Answer{Query: q, Support: Supported, Edition: editionRuntimes}
	a.Libtpu, _ = Libtpu(q.Framework, q.Version)
	switch lowest, tooOld := TooOld(q.Framework, q.Version, gen.Name); {
	case tooOld:
		a.Edition = editionSource
		a.deny(Unsupported, "%s chips need %s %s or later", gen.Name, q.Framework, lowest)
	case q.Framework == TensorFlow:
		a.tensorFlow(gen, chips)
	case q.Framework == PyTorch:
		a.pyTorch(gen)
	default:
		a.jax(gen)
	}
	if a.Support == Supported && len(a.Images) == 0 {
		where := "a TPU VM"
		if q.Architecture == Node {
			where = "a TPU Node"
		}
		a.deny(NotKnown, "no software version is listed for %s on %s with %s chips", strings.TrimSpace(string(q.Framework)+" "+q.Version), where, gen.Name)
	}
	if defect, bad := KnownBad(a.Libtpu.Version); bad {
		a.Notes = append(a.Notes, "libtpu "+a.Libtpu.Version+" is known to be bad: "+defect)
	}
	return a, nil
}

func (q Query) validate() error {
	switch {
	case q.Framework != TensorFlow && q.Framework != PyTorch && q.Framework != JAX:
		return fmt.Errorf("%q is not a framework: want tensorflow, pytorch or jax", q.Framework)
	case q.Feature != Dense && q.Feature != Embedding && q.Feature != SoftPlacement:
		return fmt.Errorf("%q is not a feature: want embedding or soft-placement", q.Feature)
	case q.Feature != Dense && q.Framework != TensorFlow:
		return fmt.Errorf("the feature %s belongs to tensorflow, not to %s", q.Feature, q.Framework)
	case q.Architecture != VM && q.Architecture != Node:
		return fmt.Errorf("%q is not an architecture: want vm or node", q.Architecture)
	case q.Version == "nightly" || q.Version == "" && q.Framework == JAX:
		return nil
	case q.Version == "":
		return fmt.Errorf("the answer for %s depends on its version, and none is given", q.Framework)
	}
	_, err := pep440.Parse(q.Version)
	return err
}

func (a *Answer) deny(s Support, format string, args ...any) {
	a.Support, a.Reason = s, fmt.Sprintf(format, args...)
	if s == Unsupported {
		a.Libtpu = Pin{}
	}
}

func (a *Answer) outsideTables() {
	a.deny(NotKnown, "%s %s is not in the tables", a.Framework, a.Version)
}

// offer adds an image from the page's first edition, unless it is not listed or already there.
func (a *Answer) offer(name, use string) {
	if name != "" && !slices.ContainsFunc(a.Images, func(i Image) bool { return i.Name == name }) {
		a.Images = append(a.Images, Image{name, use, editionRuntimes})
	}
}

// offerCurrent adds the image that depends on the chip alone.
func (a *Answer) offerCurrent(gen snapshot.Generation) {
	a.Edition, a.Runtimes = editionLater, []Runtime{PJRT}
	for _, r := range imageRemarks {
		if r.chip == gen.Name {
			a.Edition = r.edition
			if r.note != "" {
				a.Notes = append(a.Notes, r.note)
			}
		}
	}
	if gen.Image != "" {
		a.Images = append(a.Images, Image{Name: gen.Image, Edition: a.Edition})
	}
	a.ImageFamily = gen.ImageFamily
}

func (i images) on(gen snapshot.Generation, arch Architecture) string {
	switch {
	case arch == Node && !gen.VFIO:
		return i.node
	case arch == Node:
		return "" // nothing says that a Node was ever made with v5e or later
	case gen.Name == "v2" || gen.Name == "v3":
		return i.v2v3
	case gen.Name == "v4":
		return i.v4
	case gen.Name == "v5e" || gen.Name == "v5p":
		return i.v5
	}
	return ""
}

func (a *Answer) jax(gen snapshot.Generation) {
	if matches(jaxOnPython312, a.Version) {
		a.Notes = append(a.Notes, "jax "+a.Version+" needs Python 3.12 or later")
	}
	if a.Architecture == VM {
		a.offerCurrent(gen)
		a.offer(olderJAXImages.on(gen, VM), "the older name")
	} else {
		a.offer(olderJAXImages.on(gen, Node), "")
	}
	if a.Version != "" && a.Libtpu.Version == "" {
		a.outsideTables()
	}
}

func (a *Answer) pyTorch(gen snapshot.Generation) {
	for _, row := range pyTorchImages {
		if matches(row.versions, a.Version) {
			a.offer(row.on(gen, a.Architecture), "")
			return
		}
	}
	switch {
	case a.Version == "nightly":
		a.offer(pyTorchNightlyImages.on(gen, a.Architecture), "")
	case !matches(laterPyTorch, a.Version):
		a.outsideTables()
	case a.Architecture == VM:
		a.offerCurrent(gen)
	}
}
