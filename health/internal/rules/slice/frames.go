package slice

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// sharedFrames keeps one copy of each stack, as thousands of hosts have the same few.
type sharedFrames struct{ byText sync.Map }

func (s *sharedFrames) share(stacks snapshot.Stacks) snapshot.Stacks {
	stacks.Processes = slices.Clone(stacks.Processes)
	for i, p := range stacks.Processes {
		threads := slices.Clone(p.Threads)
		for j, t := range threads {
			var text strings.Builder
			for _, f := range t.Frames {
				text.WriteString(f.File + "\x00" + strconv.Itoa(f.Line) + "\x00" + f.Function + "\x00")
			}
			kept, _ := s.byText.LoadOrStore(text.String(), t.Frames)
			threads[j].Frames = kept.([]snapshot.Frame)
		}
		stacks.Processes[i].Threads = threads
	}
	return stacks
}
