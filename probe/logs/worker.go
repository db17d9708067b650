package logs

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// maxIDDigits keeps pids, dates and job numbers from being taken for a worker's id.
const maxIDDigits = 4

func isNumber(s string) bool {
	_, rest, ok := cutNumber(s, maxIDDigits)
	return ok && rest == ""
}

func isAddress(s string) bool {
	if !shaped(s, "9") {
		return false
	}
	_, err := netip.ParseAddr(s)
	return err == nil
}

// label reads a whole name such as "w3", "worker-3" or "rank 3".
func label(name string) (id int, rank, ok bool) {
	word := strings.TrimRight(name, "0123456789")
	if !isNumber(name[len(word):]) {
		return 0, false, false
	}
	id = number(name[len(word):])
	switch strings.ToLower(strings.TrimRight(word, " -_=:")) {
	case "w", "worker", "host", "node", "task":
		return id, false, true
	case "rank", "process", "proc":
		return id, true, true
	}
	return 0, false, false
}

// isMachineName reports whether a word is the name of a TPU VM, which ends in -w-ID.
func isMachineName(word string) bool {
	i := strings.LastIndex(word, "-w-")
	return i > 0 && isNumber(word[i+len("-w-"):]) && !strings.Contains(word, " ")
}

func words(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("-_.= ", r) })
}

// labelIn returns the id of the last label among a name's words.
func labelIn(name string) (int, bool) {
	parts := words(name)
	for i, part := range slices.Backward(parts) {
		if id, _, ok := label(part); ok {
			return id, true
		}
		// In a pod's name, as in "job-worker-0-3-x7k2p", the first number counts slices.
		if i+1 < len(parts) && isNumber(parts[i+1]) && (i+2 == len(parts) || !isNumber(parts[i+2])) {
			if id, _, ok := label(part + parts[i+1]); ok {
				return id, true
			}
		}
	}
	return 0, false
}

// WorkerOf returns the worker id in a host's name, which may have a domain and a
// port. A TPU VM's name ends in -w-ID, and that of an indexed job's pod in -ID, with
// or without five random characters. An address is looked up among the peers.
func WorkerOf(host string, peers []string) int {
	host, _, _ = strings.Cut(host, ":")
	if i := slices.Index(peers, host); i >= 0 {
		return i
	}
	if isAddress(host) {
		return NoWorker
	}
	host, _, _ = strings.Cut(host, ".")
	parts := words(host)
	if n := len(parts); n > 2 && len(parts[n-1]) == 5 {
		parts = parts[:n-1]
	}
	if n := len(parts); n > 1 && isNumber(parts[n-1]) {
		return number(parts[n-1])
	}
	if id, ok := labelIn(host); ok {
		return id
	}
	return NoWorker
}

// pathNames are what a log's path tells of its worker.
type pathNames struct {
	label  int    // the id in a name such as "w2", or NoWorker
	series int    // the number in which it differs from its neighbours, or NoWorker
	bare   bool   // that number is a whole name, and may count anything
	slice  string // a name such as "slice-1-worker-2"
}

// namesInPaths returns what each path tells.
func namesInPaths(paths []string) []pathNames {
	split := make([][]string, len(paths))
	for i, path := range paths {
		split[i] = strings.Split(filepath.Clean(path), "/")
	}
	// The folders that all share tell nothing, but for the last: logs/w2 is worker 2's.
	shared := 0
	differs := func(parts []string) bool { return shared+1 >= len(parts) || parts[shared] != split[0][shared] }
	for len(split) > 0 && !slices.ContainsFunc(split, differs) {
		shared++
	}
	series := map[string][]int{}
	for _, parts := range split {
		for _, part := range parts[shared:] {
			pattern, id := numbered(part)
			if id != NoWorker && len(series[pattern]) < 2 && !slices.Contains(series[pattern], id) {
				series[pattern] = append(series[pattern], id)
			}
		}
	}
	names := make([]pathNames, len(paths))
	for i, parts := range split {
		n := pathNames{label: NoWorker, series: NoWorker}
		for _, part := range parts[shared:] {
			if pattern, id := numbered(part); len(series[pattern]) > 1 && n.series == NoWorker {
				n.series, n.bare = id, pattern == "-"
			}
			n.readLabel(part)
		}
		if shared > 0 {
			n.readLabel(parts[shared-1])
		}
		names[i] = n
	}
	return names
}

func (n *pathNames) readLabel(part string) {
	if id, ok := labelIn(part); ok && n.label == NoWorker {
		n.label = id
		if slice, ok := numberAfter(part, "slice-"); ok {
			n.slice = "slice-" + strconv.Itoa(slice) + "-worker-" + strconv.Itoa(id)
		}
	}
}

// identify gives a stream its host and worker, from the surest thing that tells them.
func (w *Writer) identify(s *stream, path pathNames, peers []string) {
	named := cmp.Or(s.host, w.log.Host)
	s.Host, s.Labelled = cmp.Or(named, path.slice, w.machine), s.Labelled || w.log.Host != "" || path.slice != ""
	declared := NoWorker
	if len(w.declared) == 1 && (s.host == "" || len(w.streams) == 1) && (path.bare || path.series == NoWorker) {
		declared = w.declared[0]
	}
	if w.log.Local {
		path.label, path.series = NoWorker, NoWorker
	}
	ids := []int{s.id - 1, WorkerOf(named, peers), path.label, WorkerOf(w.machine, peers), declared, path.series}
	if i := slices.IndexFunc(ids, func(id int) bool { return id != NoWorker }); i >= 0 {
		s.Worker = ids[i]
	}
}

// label tells a stream from the others of its log.
func (s *Stream) label() string {
	if !s.Labelled {
		return ""
	}
	return s.Host + "/" + strconv.Itoa(s.Worker)
}

// numbered splits a name such as "train-3.log", "vm3.log" or a pod's into its last number
// and the words before it. The number is an id only if other names differ in it alone.
func numbered(name string) (pattern string, id int) {
	parts := words(name)
	if len(parts) == 0 || strings.HasPrefix(name, LibtpuPrefix) { // libtpu's files end in a pid
		return "", NoWorker
	}
	if word := strings.TrimRight(parts[0], "0123456789"); word != "" && word != parts[0] {
		parts = slices.Replace(parts, 0, 1, word, parts[0][len(word):])
	}
	for i, part := range slices.Backward(parts) {
		if !isNumber(part) {
			continue
		}
		isRotated := strings.Contains(name, ".log."+part)
		otherCounts := []string{"run", "attempt", "try", "restart", "part", "slice", "v"}
		if isRotated || i > 0 && slices.Contains(otherCounts, parts[i-1]) {
			break // these count something else
		}
		return strings.Join(parts[:i], "-") + "-", number(part)
	}
	return "", NoWorker
}
