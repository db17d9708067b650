package render

import "github.com/tpuprobe/tpuprobe/health"

// Node returns the one line that a scheduler's script acts on: STATE RULE: reason.
func Node(a health.NodeAdvice) []byte {
	if a.Rule == "" {
		return []byte(string(a.State) + "\n")
	}
	return []byte(string(a.State) + " " + a.Rule + ": " + a.Reason + "\n")
}
