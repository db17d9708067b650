package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// slurmEnviron leaves out what a surrounding job has set, which srun would take for options.
func slurmEnviron() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		ofSlurm := strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "SRUN_") || strings.HasPrefix(name, "SQUEUE_")
		return ofSlurm && !slices.Contains([]string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}, name)
	})
	return append(env, "SLURM_TIME_FORMAT=%s")
}

// A slurmJob is a line of squeue or sacct.
type slurmJob struct{ id, state, nodes, partition, start string }

func (s *Slice) findNodes(ctx context.Context, id string) error {
	if strings.Trim(id, "0123456789_+") != "" {
		return errors.New("want the number of a job")
	}
	job, err := s.findJob(ctx, id)
	if err != nil {
		return err
	}
	running := job.state == "RUNNING"
	switch {
	case job.nodes == "" || job.nodes == "None assigned":
		return fmt.Errorf("the job is %s, and has no nodes", job.state)
	case !running && !s.target.Ended:
		return fmt.Errorf("the job is %s; its nodes were %s, which --on ssh: can reach", job.state, job.nodes)
	}
	if start, err := strconv.ParseInt(job.start, 10, 64); err == nil {
		s.Began = time.Unix(start, 0)
	}
	if s.target.Ended {
		s.Output = s.outputOf(ctx, job)
	}
	// With --overlap a step shares what the job has, and does not wait for it.
	where := []string{"--jobid=" + job.id, "--overlap"}
	if !running { // a short job of our own, if the node is free now
		where = []string{"--partition=" + job.partition, "--immediate=10", "--time=10"}
	}
	out, err := s.output(ctx, "sinfo", "--noheader", "--all", "--Node", "--nodes="+job.nodes, "--format=%N %t")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(out)) {
		name, state, _ := strings.Cut(strings.TrimSpace(line), " ")
		if slices.ContainsFunc(s.Hosts, func(h *Host) bool { return h.Name == name }) {
			continue // it is in several partitions
		}
		if err := checkName(name); err != nil {
			return err
		}
		srun := slices.Concat([]string{"srun"}, where,
			[]string{"--nodelist=" + name, "--nodes=1", "--ntasks=1", "--job-name=tpuprobe", "--mpi=none", "--quiet"}, s.target.Flags)
		host := &Host{
			Name: name, Worker: -1, Try: "scontrol show node " + name,
			command: func(argv []string) []string { return slices.Concat(srun, argv) },
		}
		if !running && strings.ContainsAny(state, "~%!") { // a job would make Slurm create the machine again
			host.down = errors.New("Slurm has powered it down") //nolint:staticcheck // a name
		}
		s.Hosts = append(s.Hosts, host)
	}
	return nil
}

// findJob asks the controller, which forgets a job some minutes after its end, and then the accounts.
func (s *Slice) findJob(ctx context.Context, id string) (slurmJob, error) {
	out, err := s.output(ctx, "squeue", "--noheader", "--states=all", "--jobs="+id, "--format=%A|%T|%N|%P|%S")
	if len(out) == 0 {
		out, _ = s.output(ctx, "sacct", "--noheader", "--parsable2", "--allocations", "--jobs="+id,
			"--format=JobIDRaw,State,NodeList,Partition,Start") // a site need not keep accounts
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	fields := strings.Split(lines[0], "|")
	switch {
	case len(fields) != 5 && err != nil:
		return slurmJob{}, err
	case len(fields) != 5:
		return slurmJob{}, errors.New("there is no such job")
	case len(lines) > 1:
		return slurmJob{}, fmt.Errorf("that is %d jobs; name one, such as %s_0", len(lines), id)
	}
	return slurmJob{fields[0], fields[1], fields[2], fields[3], fields[4]}, nil
}

// outputOf returns the path of a batch job's output, if the controller still has it and the file is here.
func (s *Slice) outputOf(ctx context.Context, job slurmJob) string {
	out, _ := s.output(ctx, "scontrol", "show", "job", job.id) // without it, there are the hosts' logs
	_, rest, _ := strings.Cut(string(out), "\n   StdOut=")
	path, _, _ := strings.Cut(rest, "\n")
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return path
}
