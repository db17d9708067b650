package input

import (
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// cutKubeletLine reads "TIME STREAM FLAG text". The flag P says that the stream's next line goes on with this one.
func cutKubeletLine(line string) (stream string, part logs.Entry, ok bool) {
	stamp, rest, _ := strings.Cut(withoutLineEnd(line), " ")
	stream, rest, _ = strings.Cut(rest, " ")
	flag, text, _ := strings.Cut(rest, " ")
	if stream != "stdout" && stream != "stderr" || flag != "F" && flag != "P" {
		return "", part, false
	}
	if flag == "F" {
		text += "\n"
	}
	at, err := time.Parse(time.RFC3339, stamp)
	return stream, logs.Entry{Time: at.UTC(), Text: text}, err == nil
}

func isKubeletLog(head string) bool {
	return slices.ContainsFunc(firstLines(head), func(line string) bool { _, _, ok := cutKubeletLine(line); return ok })
}

func readKubelet(text io.Reader, emit func(logs.Entry)) error {
	lines := joiner{emit: emit}
	defer lines.flush()
	return eachPiece(text, lineSize, func(n int, line []byte) {
		stream, part, ok := cutKubeletLine(string(line))
		if part.Line = n; ok {
			lines.add(stream, part)
		} else {
			emit(logs.Entry{Line: n, Text: withoutLineEnd(string(line))})
		}
	})
}

// podOf returns the pod in the path of a container's log, or "". The kubelet writes
// NAMESPACE_POD_UID/CONTAINER/N.log, and links POD_NAMESPACE_CONTAINER-ID.log to it.
func podOf(name string) string {
	const idLength = 64
	base, _, _ := strings.Cut(path.Base(name), ".log")
	if parts := strings.Split(path.Base(path.Dir(path.Dir(name))), "_"); len(parts) == 3 && isCount(base) {
		return parts[1]
	}
	if parts := strings.Split(base, "_"); len(parts) == 3 && len(parts[2]) > idLength {
		return parts[0]
	}
	return ""
}
