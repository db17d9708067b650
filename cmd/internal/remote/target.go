// Package remote runs this program on the hosts of a slice, through the user's own ssh,
// gcloud, kubectl or srun. It finds the hosts, puts the binary there, and carries
// questions and answers. It knows nothing of what is asked.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
)

// MaxHosts bounds a target, as each host takes a process on this machine.
const MaxHosts = 2048

// A Target is what --on names.
type Target struct {
	// Name is TOOL:WHAT, such as ssh:w0,w1.
	Name string
	// Flags are the tool's own.
	Flags []string
	// Sudo has root do the work on the hosts.
	Sudo bool
	// Patience is how long a host, or the tool, may say nothing. Zero is the tool's default.
	Patience time.Duration
	// Parallel is how many hosts are being connected to at once. Zero is the tool's default.
	Parallel int
	// Ended also takes the hosts on which the job is over.
	Ended bool
	// ReadList returns the lines of a file that lists hosts.
	ReadList func(ctx context.Context, path string) ([]string, error)
}

// A Slice is the hosts of a target.
type Slice struct {
	Hosts []*Host
	// Began is when the job started, if the tool tells.
	Began time.Time
	// Output is the file on this machine that has the job's output, if the tool tells.
	Output string

	target  Target
	tool    tool
	payload payload
	dialing chan struct{} // has an element for each host that is being connected to
	sending chan struct{} // likewise, for the binary
}

// A Host is one machine or pod.
type Host struct {
	Name   string
	Worker int // -1 if the tool does not tell
	// Try is a command with which a person can see whether the host is up.
	Try string
	// Pod is set for a pod, whose output the cluster keeps.
	Pod *Pod

	down error // why the tool cannot reach it, if that is known already
	// command returns the tool's command line that runs argv on the host.
	command func(argv []string) []string
}

// A tool is a way to reach hosts.
type tool struct {
	scheme, program string
	find            func(s *Slice, ctx context.Context, what string) error
	patience        time.Duration
	parallel        int
	environ         func() []string // nil for ours
}

// The figures are our choice. gcloud is a Python program that asks Google's API before each connection.
func tools() []tool {
	return []tool{
		{"ssh", "ssh", (*Slice).findSSH, 20 * time.Second, 64, nil},
		{"gcloud", "gcloud", (*Slice).findWorkers, 90 * time.Second, 16, nil},
		{"kubectl", "kubectl", (*Slice).findPods, 30 * time.Second, 32, nil},
		{"slurm", "srun", (*Slice).findNodes, 30 * time.Second, 32, slurmEnviron},
	}
}

// uploads is how many hosts get the binary at once. More would share the uplink so thinly that each seems stuck.
const uploads = 8

// Find asks the tool for the target's hosts.
func (t Target) Find(ctx context.Context) (*Slice, error) {
	scheme, what, _ := strings.Cut(strings.TrimSpace(t.Name), ":")
	var schemes []string
	for _, tool := range tools() {
		if schemes = append(schemes, tool.scheme); !strings.EqualFold(scheme, tool.scheme) || what == "" {
			continue
		}
		if _, err := exec.LookPath(tool.program); err != nil {
			return nil, fmt.Errorf("--on %s: needs %s, which is not on PATH", tool.scheme, tool.program)
		}
		s, err := t.findWith(ctx, tool, strings.TrimSpace(what))
		if err != nil {
			return nil, fmt.Errorf("--on %s: %w", t.Name, err)
		}
		return s, nil
	}
	hint := ""
	if what != "" {
		hint = text.Suggest(scheme, schemes)
	}
	return nil, fmt.Errorf("--on %q: want ssh:HOST,..., ssh:@FILE, gcloud:TPU, kubectl:SELECTOR or slurm:JOB%s", t.Name, hint)
}

func (t Target) findWith(ctx context.Context, tool tool, what string) (*Slice, error) {
	if t.Patience == 0 {
		t.Patience = tool.patience
	}
	if t.Parallel == 0 {
		t.Parallel = tool.parallel
	}
	s := &Slice{
		target: t, tool: tool, payload: newPayload(),
		dialing: make(chan struct{}, t.Parallel), sending: make(chan struct{}, uploads),
	}
	switch err := tool.find(s, ctx, what); {
	case err != nil:
		return nil, err
	case len(s.Hosts) == 0:
		return nil, errors.New("it names no host")
	case len(s.Hosts) > MaxHosts:
		return nil, fmt.Errorf("it names more than %d hosts", MaxHosts)
	}
	return s, nil
}

// checkName refuses a name that a tool could take for an option, or hand to a shell, as ssh does in a ProxyCommand.
func checkName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:@"
	_, host, _ := strings.Cut(name, "@")
	if name == "" || strings.Trim(name, allowed) != "" || name[0] == '-' || strings.HasPrefix(host, "-") {
		return fmt.Errorf("%q is not a name: want letters, digits and . _ - : @, with no - in front", name)
	}
	return nil
}

// output returns what a tool prints that only looks something up.
func (s *Slice) output(ctx context.Context, argv ...string) (out []byte, err error) {
	err = s.read(ctx, argv, func(r io.Reader) (err error) {
		out, err = io.ReadAll(r)
		return err
	})
	return out, err
}

// read runs a tool that takes no input, and hands its output to read.
func (s *Slice) read(ctx context.Context, argv []string, read func(io.Reader) error) error {
	release, err := take(ctx, s.dialing)
	if err != nil {
		return err
	}
	defer release()
	p, err := s.start(argv)
	if err != nil {
		return err
	}
	p.stdin.Close()
	defer context.AfterFunc(ctx, p.stop)()
	p.watch(s.target.Patience)
	if err = read(heard{p.stdout, p}); err != nil {
		p.stop()
	}
	return cmp.Or(ctx.Err(), p.wait(), err)
}

// shellWords joins words for a shell. The form is the same in sh, fish and csh for the words that we send.
func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if checkName(strings.NewReplacer("=", "", "/", "", "-", "").Replace(word)) != nil {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
