package gather

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// long is a snapshot of some kilobytes that does not compress to nothing, with spaces and braces where Slurm may cut.
func long(host string) string {
	random := rand.New(rand.NewPCG(1, 2))
	var filler strings.Builder
	for range 600 {
		fmt.Fprintf(&filler, "%x }é ", random.Uint32())
	}
	return strings.Replace(line(host), "}\n", `,"filler":"`+filler.String()+"\"}\n", 1)
}

func inPieces(t *testing.T, host string) []string {
	t.Helper()
	var b strings.Builder
	if err := WritePieces(&b, host, []byte(long(host))); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(b.String()))
}

func cutAt(text string, size int) (parts []string) {
	for part := range slices.Chunk([]byte(text), size) {
		parts = append(parts, string(part))
	}
	return parts
}

func asSlurmDoes(task int, text string) (lines []string) {
	for _, part := range cutAt(text, slurmPiece) {
		lines = append(lines, fmt.Sprintf("%2d: %s\n", task, strings.TrimSuffix(part, "\n")))
	}
	return lines
}

// mix keeps each host's parts in order.
func mix(seed uint64, hosts ...[]string) string {
	var b strings.Builder
	random := rand.New(rand.NewPCG(seed, 0))
	for hosts = slices.Clone(hosts); len(hosts) > 0; {
		i := random.IntN(len(hosts))
		b.WriteString(hosts[i][0])
		if hosts[i] = hosts[i][1:]; len(hosts[i]) == 0 {
			hosts = slices.Delete(hosts, i, i+1)
		}
	}
	return b.String()
}

func TestPiecesSurviveCutsAnywhere(t *testing.T) {
	want := []string{"a", "b", "c", "d"}
	for size := pieceSize; size < 2*pieceSize; size += 5 {
		var hosts [][]string
		for _, host := range want {
			hosts = append(hosts, cutAt(strings.Join(inPieces(t, host), ""), size))
		}
		if diff := cmp.Diff(want, found(t.Context(), t, mix(uint64(size), hosts...), "-"), anyOrder); diff != "" {
			t.Errorf("in writes of %d bytes:\n%s", size, diff)
		}
	}
}

func TestALostPieceNamesItsHostAndCostsNoOther(t *testing.T) {
	a, b := inPieces(t, "a"), inPieces(t, "b")
	lost := fmt.Sprintf("stdin, host b: %.25s", fmt.Sprintf("1 of the %d pieces of the snapshot", len(b)))
	flipped := slices.Clone(b)
	flipped[1] = flipped[1][:200] + "!" + flipped[1][201:]
	task0, task1 := asSlurmDoes(0, long("a")), asSlurmDoes(1, long("b"))
	for name, tt := range map[string]struct {
		text string
		want []string
	}{
		"whole, with CRLF":    {strings.ReplaceAll(mix(1, a, b), "\n", "\r\n"), []string{"a", "b"}},
		"labelled pieces":     {strings.ReplaceAll(mix(1, a, b), pieceMark, "7: "+pieceMark), []string{"a", "b"}},
		"the last, twice":     {mix(1, a, b) + b[len(b)-1], []string{"a", "b"}},
		"all, twice":          {mix(1, a, b, b), []string{"a", "b"}},
		"lost":                {mix(1, a, b[1:]), []string{"a", lost}},
		"changed":             {mix(1, a, flipped), []string{"a", lost}},
		"srun":                {mix(1, task0, task1, []string{"srun: job 7 queued\n", " 2: hello\n"}), []string{"a", "b"}},
		"srun, with no end":   {mix(1, task0, task1[:3]), []string{"a", "stdin, task 1: the snapshot is cut short"}},
		"srun, with no start": {mix(1, task0, asSlurmDoes(1, strings.Repeat(`"k":1,`, 400))), []string{"a", "stdin, task 1: the start of its snapshot"}},
	} {
		if diff := cmp.Diff(tt.want, found(t.Context(), t, tt.text, "-"), anyOrder); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestDecodeReadsOneSnapshotInAnyForm(t *testing.T) {
	a := inPieces(t, "a")
	for _, lines := range [][]string{{long("a")}, a, asSlurmDoes(0, long("a"))} {
		if s, err := Decode([]byte(strings.Join(lines, ""))); err != nil || s.Hostname != "a" {
			t.Errorf("%.30s: %v", lines[0], err)
		}
	}
	for want, text := range map[string]string{"several": mix(1, a, inPieces(t, "b")), "snapshot of a did not": mix(1, a[1:]), "not JSON": "hello"} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
