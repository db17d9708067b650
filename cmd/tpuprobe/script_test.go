package main_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tpuprobe/tpuprobe/fakes"
)

// TestScripts adds two commands to testscript's own:
//
//	host ACCELERATOR [FAULT...]   simulates a host for the commands that follow
//	exits CODE ARG...             runs tpuprobe, and wants that exit code
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv("TPUPROBE_ROOT", env.WorkDir) // until there is a host, and never this machine
			env.Setenv("TPUPROBE_TIMEOUT", patientTimeout)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"host": func(ts *testscript.TestScript, _ bool, args []string) {
				host, err := fakes.Start(args[0], args[1:]...)
				ts.Check(err)
				ts.Defer(func() { _ = host.Close() })
				for _, variable := range host.Env() {
					if name, value, _ := strings.Cut(variable, "="); name != "PATH" {
						ts.Setenv(name, value)
					}
				}
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				var exit *exec.ExitError
				if err := ts.Exec(binary, args[1:]...); errors.As(err, &exit) {
					code = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit %d, want %s", code, args[0])
				}
			},
		},
	})
}

func TestEveryCommandHasAnExampleInItsHelp(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	for _, name := range []string{
		"", "run", "stacks", "explain", "check", "free", "slice", "history", "serve",
		"topology", "snapshot", "report", "compat", "rules", "completion", "manual",
	} {
		r := run(t, host, append(strings.Fields(name), "--help")...)
		if _, examples, _ := strings.Cut(r.stdout, "Example"); r.code != 0 || r.stderr != "" || !strings.Contains(examples, "tpuprobe "+name) {
			t.Errorf("%q: %+v", name, r)
		}
	}
}
