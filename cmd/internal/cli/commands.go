package cli

import "context"

// A command is one verb of the program. Help, the man page and the shell
// completions are all made from these values and from the command's flags.
type command struct {
	name    string // empty for the plain view
	args    string
	summary string
	about   string
	example string
	run     func(*app, context.Context, []string) error
}

func commands() []command {
	return []command{
		{
			summary: "show the chips, who holds them and how busy they are, as tpu-info does",
			about:   "Tells whether a Cloud TPU host is fit to run a job, why not, and what to do.\nWith no command it shows what tpu-info shows, and takes tpu-info's flags.",
			example: "tpuprobe --streaming --rate 2\ntpuprobe --metric hbm_usage duty_cycle_percent -o json\ntpuprobe check --profile preflight",
			run:     (*app).view,
		},
		{
			name: "check", args: "[-- JOB...]",
			summary: "run a profile's rules, and exit with the verdict",
			about:   "Runs a profile's rules. Exits 0 on pass or warn, 1 on fail, and 2 when the verdict is\nunknown or a flag is wrong. With a JOB, it runs pre-flight and, on a pass, becomes the job.",
			example: "tpuprobe check --profile readiness\ntpuprobe check --wait 2m -- python train.py\ntpuprobe check --quiet",
			run:     (*app).check,
		},
		{
			name: "run", args: "-- JOB...",
			summary: "start a job once the chips are its own, and tell why it failed",
			about:   "Waits for its turn at the chips, checks the host as pre-flight does, and runs the job as its child.\nExits as the job does, and explains a failure on stderr. If the job is not started, it exits as check does.",
			example: "tpuprobe run -- python train.py\ntpuprobe run --wait 10m --retry-code 42 --output-file end.json -- python train.py",
			run:     (*app).runJob,
		},
		{
			name:    "free",
			summary: "end your processes that hold the chips, and wait until the chips are free",
			about:   "Shows who holds the chips and, if you agree, ends those processes that are yours. With no terminal\nand no --yes it only shows. Exits 0 if the chips are free, and 1 with the reason if not.",
			example: "tpuprobe free\ntpuprobe free --yes && tpuprobe run -- python train.py\nsudo tpuprobe free --all-users",
			run:     (*app).free,
		},
		{
			name: "explain", args: "[FILE|FOLDER|-]...",
			summary: "tell from a job's logs why it died, and which host was first",
			about:   "Reads the logs of one job, from any number of hosts, or else this host's libtpu logs and\nkernel log. Exits 1 when it gives a cause; else 0, or 2 if an input could not be read.",
			example: "tpuprobe explain logs/\nkubectl logs -l job-name=train --prefix --timestamps --tail=-1 | tpuprobe explain -\ntpuprobe explain --since 2h",
			run:     (*app).explain,
		},
		{
			name: "stacks", args: "[PID...]",
			summary: "show where each Python thread of a running job is",
			about: "Shows the stacks of the chips' holders, or of each PID, and of their descendants, with > at your own code.\n" +
				"It never pauses or signals them. Exits 2 if there is no job, or a process could not be read.",
			example: "tpuprobe stacks\nsudo tpuprobe stacks 4112 -o json\nsrun tpuprobe snapshot --stacks | tpuprobe slice -",
			run:     (*app).stacks,
		},
		{
			name:    "topology",
			summary: "show libtpu's version, the devices and a picture of the mesh",
			about:   "Shows the library, the accelerator type, and the devices with their coordinates.\nIt says whether they are measured, described by libtpu, configured or inferred.",
			example: "tpuprobe topology\ntpuprobe topology --active -o json",
			run:     (*app).topology,
		},
		{
			name:    "snapshot",
			summary: "print all that can be read, as JSON",
			about:   "Prints all that can be read from the host as versioned JSON, on one line when piped.\nThe view, check and topology replay it with --from, and slice compares many.",
			example: "tpuprobe snapshot > host.json\ntpuprobe check --from host.json\nsrun --label tpuprobe snapshot --pieces | tpuprobe slice -",
			run:     (*app).snapshot,
		},
		{
			name:    "history",
			summary: "tell what failed on this host, when, for how long and how often",
			about:   "Tells what check, serve and run saw while they were given --state, and which snapshot replays it.",
			example: "tpuprobe history\nsudo tpuprobe history --acknowledge --note 'tray replaced'",
			run:     (*app).history,
		},
		{
			name: "report", args: "[FILE|FOLDER|-]...",
			summary: "write Markdown for a bug tracker, with names and addresses replaced",
			about:   "Writes the versions, the findings and the explained log lines as Markdown. Names, addresses\nand credentials are replaced; read it before you post it. With no argument it takes this host's logs.",
			example: "tpuprobe report > report.md\ntpuprobe report train.log",
			run:     (*app).bugReport,
		},
		{
			name:    "compat",
			summary: "tell which image, runtime and libtpu go with a framework and a chip",
			about:   "With no flags, tells whether this host's chip, frameworks and libtpu fit. With them, looks up\nwhat to create a VM with. Exits 1 when nothing fits, and 2 when the tables do not know.",
			example: "tpuprobe compat\ntpuprobe compat --framework tensorflow --framework-version 2.15.0 --accelerator v5p-8",
			run:     (*app).compat,
		},
		{
			name: "rules", args: "[ID]",
			summary: "list the rules, or explain one",
			about:   "Lists the rules with their level in each profile, or explains one.",
			example: "tpuprobe rules\ntpuprobe rules devices-free",
			run:     (*app).rules,
		},
		{
			name:    "serve",
			summary: "probe at an interval, and answer HTTP, gRPC and Prometheus from the last result",
			about:   "Probes at an interval and answers from the last result: /readyz, /healthz, /report,\n/snapshot, /metrics, and grpc.health.v1 with --grpc-listen.",
			example: "tpuprobe serve\ntpuprobe serve --listen :8441 --grpc-listen :8442 --interval 5s",
			run:     (*app).serve,
		},
		{
			name: "slice", args: "SOURCE...",
			summary: "give one verdict for all hosts of a slice",
			about:   "Runs the rules on every host's snapshot, and finds the odd one out. A SOURCE is a file of\nsnapshots, a folder of them, - for stdin, the URL of a tpuprobe serve, or @FILE for a list of sources.",
			example: "tpuprobe slice snapshots/\nsrun tpuprobe snapshot | tpuprobe slice -\ntpuprobe slice http://w0:8441 http://w1:8441\ntpuprobe slice --fleet @hosts.txt",
			run:     (*app).slice,
		},
		{
			name: "completion", args: "bash|zsh|fish",
			summary: "print a shell's completions",
			about:   "Prints the script that completes tpuprobe's commands and flags in a shell.",
			example: "source <(tpuprobe completion bash)",
			run:     (*app).completion,
		},
		{
			name:    "manual",
			summary: "print the man page",
			about:   "Prints the man page, in roff.",
			example: "tpuprobe manual | man -l -",
			run:     (*app).manual,
		},
	}
}
