package stacks

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

// A tree finds the children of processes, at one moment.
type tree struct {
	fs hostfs.FS
	// byParent is filled on a kernel that does not list a thread's children.
	byParent map[int][]int
}

func (t *tree) children(pid int, threads []int) (children []int) {
	for _, id := range threads {
		if t.byParent != nil {
			break
		}
		list, err := t.fs.Head(hostfs.ProcDir(pid)+"/task/"+strconv.Itoa(id)+"/children", 1<<20)
		if err != nil && id == pid && t.fs.Exists(hostfs.ProcDir(pid)) {
			t.scan()
		}
		children = append(children, numbers(strings.Fields(string(list)))...)
	}
	if t.byParent != nil {
		return t.byParent[pid]
	}
	slices.Sort(children)
	return children
}

func (t *tree) scan() {
	t.byParent = make(map[int][]int)
	for _, pid := range numbersIn(t.fs, "/proc") {
		if st, err := readStat(t.fs, hostfs.ProcDir(pid)); err == nil {
			t.byParent[st.parent] = append(t.byParent[st.parent], pid)
		}
	}
}

// numbersIn returns the pids or thread ids in a folder, sorted. There are none if its process has ended.
func numbersIn(h hostfs.FS, dir string) []int {
	names, _ := h.List(dir)
	ids := numbers(names)
	slices.Sort(ids)
	return ids
}

func numbers(words []string) (all []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			all = append(all, n)
		}
	}
	return all
}
