package slice

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

var (
	hostSilent   = engine.Kind{Code: "host-silent", Owner: triage.Host, Action: triage.FixHost}
	snapshotLost = engine.Kind{Code: "snapshot-lost", Owner: triage.Environment, Action: triage.Retry}
)

var hostsAnswer = &engine.Rule[*Slice]{
	ID:   "hosts-answer",
	Asks: "Does each host answer?",
	Checks: "A host's URL gives no answer. A truncated or foreign file, or a snapshot that lost a piece, is named, " +
		"and is unknown.",
	Why:    "A job needs every host of its slice.",
	Fix:    "See whether the host is up and runs tpuprobe serve, or take its snapshot again.",
	Levels: engine.Everywhere(engine.Fail),
	Kinds:  []engine.Kind{hostSilent, snapshotLost},
	Check:  checkHostsAnswer,
}

const snapshotCommand = "tpuprobe snapshot"

func checkHostsAnswer(s *Slice) engine.Finding {
	switch {
	case len(s.lost) == 0 && len(s.members) == 0:
		return snapshotLost.Unknown("there are no hosts", "take a snapshot on each host", "no source was given").WithCommand(snapshotCommand)
	case len(s.lost) == 0:
		return engine.Passed(phrase.Count(len(s.members), "snapshot") + " read")
	}
	var silent, evidence []string
	for _, h := range s.lost {
		if evidence = append(evidence, fmt.Sprintf("%s: %v", h.Source, h.Err)); h.Silent {
			silent = append(silent, h.Source)
		}
	}
	absent := s.absentWorkers()
	if len(absent) > len(s.lost) {
		absent = nil // which of them these sources are is not known
	} else if len(absent) > 0 {
		evidence = append([]string{"no snapshot is of " + who(absent)}, evidence...)
	}
	sources := phrase.Brief(seq.Map(s.lost, func(h Source) string { return h.Source }))
	first, f := s.lost[0], snapshotLost.Unknown("no snapshot from "+sources,
		"leave out a file that is no snapshot, or take it again on that host", evidence...).WithCommand(snapshotCommand)
	if len(silent) > 0 {
		first = s.lost[slices.IndexFunc(s.lost, func(h Source) bool { return h.Silent })]
		f = hostSilent.Fail("no answer from "+phrase.Brief(silent), "see whether each is up, and on it", evidence...).
			WithCommand("systemctl status tpuprobe-serve")
	}
	if first.Fix != "" {
		f.Fix, f.Command = first.Fix, first.Command
	}
	return about(absent, f)
}
