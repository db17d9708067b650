package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// format is the version of the state folder that this release writes.
const format = 1

// A record is one line of a file, and has one of its fields set. The line is the
// CRC-32 of the JSON, a space and the JSON, so damage costs only the line.
type record struct {
	Format      int                  `json:"format,omitempty"`
	Machine     *identity            `json:"machine,omitempty"`
	Present     *present             `json:"present,omitempty"`
	Sample      *snapshot.Sample     `json:"sample,omitempty"`
	Episode     *Episode             `json:"episode,omitempty"`
	Event       *Event               `json:"event,omitempty"`
	Transitions *reports.Transitions `json:"transitions,omitempty"`
	Told        []notice             `json:"told,omitempty"`
	Attempt     *reports.Attempt     `json:"attempt,omitempty"`
	Turn        *sdkTurn             `json:"sdk,omitempty"`
}

func checksum(text []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) }

func encode(records []record) []byte {
	var b bytes.Buffer
	for _, r := range append([]record{{Format: format}}, records...) {
		if line, err := json.Marshal(r); err == nil { // a value that JSON cannot hold costs only its record
			fmt.Fprintf(&b, "%s %s\n", checksum(line), line)
		}
	}
	return b.Bytes()
}

// journal returns the records that seldom change.
func (st *state) journal() []byte {
	records := []record{{Machine: &st.machine}}
	for i := range st.events {
		records = append(records, record{Event: &st.events[i]})
	}
	for i := range st.episodes {
		records = append(records, record{Episode: &st.episodes[i]})
	}
	for i := range st.transitions {
		records = append(records, record{Transitions: &st.transitions[i]})
	}
	if len(st.told) > 0 {
		records = append(records, record{Told: st.told})
	}
	return encode(records)
}

// recent returns those that change with each probe. The machine is in both files, as all else depends on it.
func (st *state) recent() []byte {
	records := []record{{Machine: &st.machine}, {Present: &st.present}}
	for i := range st.samples {
		records = append(records, record{Sample: &st.samples[i]})
	}
	return encode(records)
}

// decode adds a file's records to the state.
func (st *state) decode(data []byte) error {
	for line := range bytes.Lines(data) {
		sum, text, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		var r record
		switch {
		case len(sum) == 0:
		case string(sum) != checksum(text) || json.Unmarshal(text, &r) != nil:
			st.damaged++
		case r.Format > format:
			return fmt.Errorf("it has format %d, and this release reads up to %d: upgrade tpuprobe", r.Format, format)
		case r.Machine != nil:
			st.machine = *r.Machine
		case r.Present != nil:
			st.present = *r.Present
		case r.Sample != nil:
			st.samples = append(st.samples, *r.Sample)
		case r.Episode != nil:
			st.episodes = append(st.episodes, *r.Episode)
			st.present.Clock = max(st.present.Clock, r.Episode.Began, r.Episode.Ended) // in case its own record is lost
		case r.Event != nil:
			st.events = append(st.events, *r.Event)
			st.present.Clock = max(st.present.Clock, r.Event.Clock)
		case r.Told != nil:
			st.told = r.Told
		case r.Attempt != nil:
			st.attempts = append(st.attempts, *r.Attempt)
		case r.Turn != nil:
			st.turn = *r.Turn
		case r.Transitions != nil:
			st.transitions = append(st.transitions, *r.Transitions)
		}
	}
	return nil
}
