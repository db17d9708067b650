package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
)

// The limits of --rate. The least is tpu-info's; the most keeps it a Duration.
const (
	leastRate = time.Second / 30
	mostRate  = 365 * 24 * time.Hour
)

// viewFlags are the flags of the plain command.
type viewFlags struct {
	version, process, list, streaming bool

	rate    rateValue
	metrics []render.Selection
	output  *string
	on      *onFlags
	host    *hostFlags
	policy  *policyFlags
}

func (a *app) parseViewFlags(args []string) (*viewFlags, error) {
	fs := newFlags()
	f := &viewFlags{rate: 1}
	metrics := metricArgs{fs: fs}
	fs.BoolVarP(&f.version, "version", "v", false, "show the versions of tpuprobe and libtpu, and the accelerator type")
	fs.BoolVarP(&f.process, "process", "p", false, "show the processes that hold each chip")
	fs.BoolVar(&f.list, "list_metrics", false, "list the names that --metric takes (also --list-metrics)")
	fs.Func("metric", "show the metric `NAME`; can be repeated, or given several names", metrics.addNames)
	fs.FuncP("filter", "f", "pick the columns of the --metric before it with a `FILTER` such as 'percentile:[p50,p90]'", metrics.addFilter)
	fs.BoolVar(&f.streaming, "streaming", false, "refresh until q or Ctrl-C, with the health verdict on top")
	fs.Var(&f.rate, "rate", "with --streaming, refresh every so many `SECONDS`")
	f.output = outputFlag(fs, "table", "json")
	f.on, f.host = addOnFlags(fs), addHostFlags(fs)
	f.host.replayFlag(fs)
	f.policy = addConfigFlag(fs)
	fs.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(completeFlag(name))
	})

	args = slices.Clone(args)
	for i, arg := range args {
		// pflag knows --help by its spelling, before it completes a name.
		if name, long := strings.CutPrefix(arg, "--"); long && completeFlag(name) == "help" {
			args[i] = "--help"
		}
	}
	if err := a.parse(fs, args); err != nil {
		return nil, err
	}
	var err error
	f.metrics, err = metrics.selections()
	return f, err
}

// completeFlag expands the start of one of tpu-info's flags, as Python's
// argparse does. Our own flags do not take part, so that --m stays --metric.
func completeFlag(name string) string {
	spelt := strings.ReplaceAll(name, "-", "_")
	for _, full := range []string{"help", "version", "process", "list_metrics", "metric", "filter", "streaming", "rate"} {
		if name != "" && strings.HasPrefix(full, spelt) {
			return full
		}
	}
	return name
}

// view returns what to show. Of several flags the first here wins, as in tpu-info.
func (f *viewFlags) view() render.View {
	v := render.View{Release: Version()}
	switch {
	case f.version:
		v.Kind = render.ViewVersions
	case f.process:
		v.Kind = render.ViewProcesses
	case len(f.metrics) > 0:
		v.Kind, v.Metrics = render.ViewMetrics, f.metrics
	}
	return v
}

// A rateValue is a number of seconds above zero.
type rateValue float64

func (r *rateValue) String() string { return strconv.FormatFloat(float64(*r), 'g', -1, 64) }
func (r *rateValue) Type() string   { return "seconds" }

func (r *rateValue) Set(s string) error {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	switch {
	case err != nil:
		return errors.New("want a number of seconds, such as 0.5")
	case !(seconds > 0): // NaN too
		return errors.New("the refresh rate must be positive")
	case seconds > mostRate.Seconds():
		return errors.New("the refresh rate must be at most a year")
	}
	*r = rateValue(seconds)
	return nil
}

// metricArgs collects --metric, -f and the bare names after them in the order
// typed, which is what binds a filter to its metric. Mistakes are reported after
// parsing, so that pflag does not wrap their messages.
type metricArgs struct {
	fs    *pflag.FlagSet
	taken int // how many of fs.Args() are in asked
	asked []metricArg
	err   error
}

type metricArg struct {
	name    string
	filters []string
}

func (m *metricArgs) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// takeBareNames adds the arguments that pflag has passed since the last call.
func (m *metricArgs) takeBareNames() {
	for _, arg := range m.fs.Args()[m.taken:] {
		if len(m.asked) == 0 {
			m.fail(fmt.Errorf("unexpected argument %q: a command goes before its flags, and a metric after --metric", arg))
		}
		m.split(arg)
	}
	m.taken = m.fs.NArg()
}

func (m *metricArgs) split(names string) {
	list := strings.FieldsFunc(names, func(r rune) bool { return r == ',' || r == ' ' })
	if len(list) == 0 {
		m.fail(errors.New("--metric needs a name; --list_metrics shows them"))
	}
	for _, name := range list {
		m.asked = append(m.asked, metricArg{name: name})
	}
}

func (m *metricArgs) addNames(names string) error {
	m.takeBareNames()
	m.split(names)
	return nil
}

func (m *metricArgs) addFilter(filter string) error {
	m.takeBareNames()
	if len(m.asked) == 0 {
		m.fail(errors.New("--filter must come after the --metric that it is for"))
		return nil
	}
	last := &m.asked[len(m.asked)-1]
	last.filters = append(last.filters, filter)
	return nil
}

func (m *metricArgs) selections() ([]render.Selection, error) {
	if m.takeBareNames(); m.err != nil || len(m.asked) == 0 {
		return nil, m.err
	}
	listed := render.ListedMetrics()
	var names []string
	for _, metric := range listed {
		names = append(names, metric.Name)
	}
	var selections []render.Selection
	for _, arg := range m.asked {
		i := slices.Index(names, arg.name)
		switch {
		case i < 0:
			return nil, fmt.Errorf("unknown metric %q (--list_metrics shows all)%s", arg.name, text.Suggest(arg.name, names))
		case len(arg.filters) > 1:
			return nil, fmt.Errorf("%s has %d filters, and a metric takes one", arg.name, len(arg.filters))
		}
		sel := render.Selection{Metric: listed[i]}
		for _, filter := range arg.filters {
			var err error
			if sel.Percentiles, err = parseFilter(sel.Metric, filter); err != nil {
				return nil, fmt.Errorf("filter of %s: %w", arg.name, err)
			}
		}
		selections = append(selections, sel)
	}
	return selections, nil
}
