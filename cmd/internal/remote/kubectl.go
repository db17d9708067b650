package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Pod is what the cluster knows of the container that has a pod's TPUs.
type Pod struct {
	// Runs has the container's last run, after the one before it if the cluster still has that.
	Runs []Run
	// Ended is set if nothing can be run in it any more.
	Ended bool
}

// A Run is one start of a container.
type Run struct {
	// End is nil while it runs.
	End *End

	logs []string // the command that prints its output
}

// An End is how a container ended, as the kubelet tells it.
type End struct {
	ExitCode int       `json:"exitCode"`
	Reason   string    `json:"reason"` // such as OOMKilled
	Time     time.Time `json:"finishedAt"`
}

// A pod has the fields that we use of Kubernetes' type of that name.
type pod struct {
	Metadata struct {
		Name                string
		Labels, Annotations map[string]string
	}
	Spec struct {
		Containers []struct {
			Name      string
			Resources struct{ Limits map[string]json.RawMessage }
		}
	}
	Status struct {
		Phase, Reason     string
		ContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	Name             string
	State, LastState struct {
		Running    *struct{}
		Waiting    *struct{ Reason string }
		Terminated *End
	}
}

func (s *Slice) findPods(ctx context.Context, selector string) error {
	kubectl := func(args ...string) []string { return slices.Concat([]string{"kubectl"}, s.target.Flags, args) }
	out, err := s.output(ctx, kubectl("get", "pods", "--selector="+selector, "--output=json")...)
	if err != nil {
		return err
	}
	var list struct{ Items []pod }
	if err := json.Unmarshal(out, &list); err != nil {
		return fmt.Errorf("read kubectl's list of pods: %w", err)
	}
	if len(list.Items) == 0 {
		return fmt.Errorf("no pod has those labels; name another namespace with --on-flags=%q", "-n NAME")
	}
	slices.SortStableFunc(list.Items, func(a, b pod) int { return cmp.Or(strings.Compare(a.job(), b.job()), a.index()-b.index()) })
	replaced := map[string]bool{}
	for _, p := range list.Items {
		replaced[p.place()] = replaced[p.place()] || !p.ended()
	}
	oneJob := list.Items[0].job() == list.Items[len(list.Items)-1].job()
	for _, p := range list.Items {
		if p.ended() && replaced[p.place()] && !s.target.Ended {
			continue
		}
		host, err := p.host(kubectl)
		if err != nil {
			return err
		}
		if oneJob {
			host.Worker = p.index()
		}
		s.Hosts = append(s.Hosts, host)
	}
	return nil
}

func (p pod) host(kubectl func(...string) []string) (*Host, error) {
	name, container := p.Metadata.Name, "--container="+p.container()
	if err := checkName(name); err != nil {
		return nil, err
	}
	var status containerStatus
	if i := slices.IndexFunc(p.Status.ContainerStatuses, func(c containerStatus) bool { return c.Name == p.container() }); i >= 0 {
		status = p.Status.ContainerStatuses[i]
	}
	host := &Host{
		Name: name, Worker: -1, Try: shellWords(kubectl("describe", "pod", name)...), Pod: new(Pod),
		command: func(argv []string) []string {
			return append(kubectl("exec", "--stdin", container, name, "--"), argv...)
		},
	}
	now, before := status.State, status.LastState.Terminated
	if before != nil {
		host.Pod.Runs = append(host.Pod.Runs, Run{before, kubectl("logs", "--timestamps", "--previous", container, name)})
	}
	if now.Running != nil || now.Terminated != nil {
		host.Pod.Runs = append(host.Pod.Runs, Run{now.Terminated, kubectl("logs", "--timestamps", container, name)})
	}
	if now.Running == nil {
		why := p.Status.Reason
		if now.Waiting != nil {
			why = now.Waiting.Reason
		} else if now.Terminated != nil {
			why = cmp.Or(why, now.Terminated.Reason)
		}
		host.down = fmt.Errorf("its container is not running: %s", strings.TrimSuffix(p.Status.Phase+", "+why, ", "))
		host.Pod.Ended = len(host.Pod.Runs) > 0
	}
	return host, nil
}

// container returns the one that asks for TPUs, or else the one that kubectl would take.
func (p pod) container() string {
	name := p.Metadata.Annotations["kubectl.kubernetes.io/default-container"]
	for _, c := range p.Spec.Containers {
		if _, ok := c.Resources.Limits["google.com/tpu"]; ok {
			return c.Name
		}
		name = cmp.Or(name, c.Name)
	}
	return name
}

func (p pod) ended() bool { return p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" }

func (p pod) job() string { return p.Metadata.Labels["job-name"] }

// index returns the pod's place in an indexed job, which GKE makes its worker id, or -1.
func (p pod) index() int {
	index, err := strconv.Atoi(p.Metadata.Annotations["batch.kubernetes.io/job-completion-index"])
	if err != nil {
		return -1
	}
	return index
}

// place is the same for a pod and for the one that replaces it.
func (p pod) place() string { return fmt.Sprint(p.job(), "/", p.index()) }

// ReadOutput hands read the output of a container's run, with the kubelet's time on each line.
func (s *Slice) ReadOutput(ctx context.Context, run Run, read func(io.Reader) error) error {
	return s.read(ctx, run.logs, read)
}
