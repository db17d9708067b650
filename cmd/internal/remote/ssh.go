package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func (s *Slice) findSSH(ctx context.Context, list string) error {
	names := strings.Split(list, ",")
	if path, isFile := strings.CutPrefix(list, "@"); isFile {
		var err error
		if names, err = s.target.ReadList(ctx, path); err != nil {
			return err
		}
	}
	// Of two values for an option ssh takes the first, so the user's flags outrank these.
	ssh := slices.Concat([]string{"ssh"}, s.target.Flags, []string{
		"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes",
		"-o", "LogLevel=ERROR", // a banner would bury the error
	})
	seen := map[string]bool{"": true}
	for _, name := range names {
		if name = strings.TrimSpace(name); seen[name] {
			continue
		}
		if err := checkName(name); err != nil {
			return err
		}
		seen[name] = true
		s.Hosts = append(s.Hosts, &Host{
			Name: name, Worker: -1, Try: shellWords(slices.Concat([]string{"ssh"}, s.target.Flags, []string{name, "true"})...),
			command: func(argv []string) []string { return slices.Concat(ssh, []string{"--", name, shellWords(argv...)}) },
		})
	}
	return nil
}

// findWorkers finds the workers of one or more TPU VMs.
func (s *Slice) findWorkers(ctx context.Context, list string) error {
	flags, gcloud := s.target.Flags, []string{"gcloud", "compute", "tpus", "tpu-vm", "ssh"}
	if slices.ContainsFunc(flags, func(f string) bool { return strings.HasPrefix(f, "--worker") }) {
		return errors.New("it takes all workers, so --worker is not one of its flags")
	}
	if slices.Contains(flags, "--tunnel-through-iap") {
		gcloud = slices.Insert(gcloud, 1, "alpha") // only that track has the flag
	}
	tpus := strings.Split(list, ",")
	for _, tpu := range tpus {
		tpu = strings.TrimSpace(tpu)
		if err := checkName(tpu); err != nil {
			return err
		}
		run := func(worker string, more ...string) []string {
			return slices.Concat(gcloud, []string{tpu, "--worker=" + worker}, more, flags)
		}
		// A dry run prints a line for each worker. It also makes the user's key if there is
		// none yet, which the connections would race to do.
		out, err := s.output(ctx, run("all", "--quiet", "--dry-run", "--command="+mark)...)
		if err != nil {
			return err
		}
		for worker := range strings.Count(string(out), mark) {
			id := strconv.Itoa(worker)
			host := &Host{
				Name: fmt.Sprintf("%s/%d", tpu, worker), Worker: worker, Try: shellWords(run(id, "--command=true")...),
				command: func(argv []string) []string { return run(id, "--quiet", "--command="+shellWords(argv...)) },
			}
			if len(tpus) > 1 {
				host.Worker = -1 // the ids repeat
			}
			s.Hosts = append(s.Hosts, host)
		}
	}
	return nil
}
