package logs

import (
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// What a log tells about itself.
const (
	createdHeader = "Log file created at: "
	machineHeader = "Running on machine: "
	zoneHeader    = "Current timezone is "
	pipInstalled  = "Successfully installed "
	pipSatisfied  = "Requirement already satisfied: "
)

var (
	idTexts      = [...]string{"TPU_WORKER_ID=", " worker_id=", "[Gloo] Rank "}
	peerTexts    = [...]string{"slice_builder_worker_addresses=", "TPU_WORKER_HOSTNAMES="}
	versionTexts = [...]string{pipInstalled, pipSatisfied, "Jax Version: ", "Jaxlib Version: ", "LLM engine (v"}
)

// readFacts notes what a line tells of the log itself.
func (w *Writer) readFacts(body string) {
	if rest, ok := strings.CutPrefix(body, createdHeader); ok {
		created, _ := cutStamp(rest)
		w.clock.read(created)
		w.log.Kind = Libtpu
	} else if rest, ok := strings.CutPrefix(body, machineHeader); ok {
		w.machine = safe(rest, briefText)
	} else if strings.HasPrefix(body, zoneHeader) { // "... (currently PDT -07:00)"
		w.setZone(body[strings.LastIndexByte(body, ' ')+1:])
	}
	start := body[:min(len(body), 4*briefText)]
	for _, before := range idTexts {
		if id, ok := numberAfter(start, before); ok && !strings.Contains(start, " connected to 0 peer") {
			w.declare(id)
		}
	}
	for _, before := range peerTexts {
		if _, list, ok := strings.Cut(body, before); ok && w.log.Peers == nil {
			list, _, _ = strings.Cut(list, " ")
			w.log.Peers = w.reader.peerList(strings.Trim(list, `'"`))
		}
	}
	w.readVersions(body)
}

func (w *Writer) setZone(zone string) {
	offset, _, ok := cutZone(zone)
	if !ok || w.log.Live || offset == w.clock.offset {
		return
	}
	for _, s := range w.streams {
		s.eachTime(func(t time.Time) time.Time { return t.Add(w.clock.offset - offset) })
	}
	w.clock.offset = offset
}

// declare notes a worker id that a line gives as its own.
func (w *Writer) declare(id int) {
	if len(w.declared) < 2 && !slices.Contains(w.declared, id) {
		w.declared = append(w.declared, id)
	}
}

// peerList splits a list of hosts. All logs of a slice give the same, so they share one.
func (r *Reader) peerList(list string) []string {
	var peers []string
	for peer := range strings.SplitSeq(strings.Clone(list), ",") {
		host, _, _ := strings.Cut(peer, ":")
		peers = append(peers, host)
	}
	if len(peers) < 2 || len(peers) > maxStreams {
		return nil
	}
	if !slices.Equal(peers, r.peers) {
		r.peers = peers
	}
	return r.peers
}

// readVersions reads the versions that pip, MaxText and vLLM log.
func (w *Writer) readVersions(body string) {
	if list, ok := strings.CutPrefix(body, pipInstalled); ok { // "a-1.0 b-c-2.0"
		for item := range strings.FieldsSeq(list) {
			if i := strings.LastIndexByte(item, '-'); i > 0 {
				w.setVersion(item[:i], item[i+1:])
			}
		}
	} else if rest, ok := strings.CutPrefix(body, pipSatisfied); ok { // "a>=1 in /path (from b) (1.2)"
		end := strings.IndexAny(rest, " <>=!~[")
		w.setVersion(rest[:max(end, 0)], rest[strings.LastIndexByte(rest, '(')+1:])
	}
	for i, name := range [...]string{"jax", "jaxlib", "vllm"} {
		if _, version, ok := strings.Cut(body[:min(len(body), briefText)], versionTexts[2+i]); ok {
			w.setVersion(name, version)
		}
	}
}

func (w *Writer) setVersion(name, version string) {
	const most, longest = 512, 64
	if end := strings.IndexAny(version, " )"); end >= 0 {
		version = version[:end]
	}
	if !shaped(version, "9") || len(w.log.Packages) >= most || w.reader.versions >= 16*most {
		return
	}
	if w.log.Packages == nil {
		w.log.Packages = map[string]string{}
	}
	name = strings.ReplaceAll(strings.ToLower(name), "-", "_")
	if w.log.Packages[name] != version {
		w.reader.versions++
		w.log.Packages[safe(name, longest)] = safe(version, longest)
	}
}

// findVersions looks up the packages in the last traceback of a job that has just run on this host.
func (w *Writer) findVersions(records []*Record) {
	for _, r := range slices.Backward(records) {
		for _, frame := range r.Frames {
			name := frame.Package()
			folder, _, found := strings.Cut(frame.File, "-packages/"+name+"/")
			if !found || w.log.Packages[name] != "" {
				continue
			}
			if infos, _ := filepath.Glob(folder + "-packages/" + name + "-*.dist-info"); len(infos) == 1 {
				w.setVersion(name, strings.TrimSuffix(filepath.Base(infos[0])[len(name)+1:], ".dist-info"))
			}
		}
		if len(r.Frames) > 0 {
			return
		}
	}
}
