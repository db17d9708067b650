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
	usual   string // the flags that most people need, which lead the help
	unused  string // flags that come with a shared set and mean nothing here; they are taken, and not listed
	run     func(*app, context.Context, []string) error
}

// jobFlags tell how to read a running job and its peers.
const jobFlags = "metrics-addr no-sdk device-plugin peers imports"

// commands returns the plain view, and then the commands in the order in which people need them.
func commands() []command {
	return []command{
		{
			summary: "show the chips, who holds them and how busy they are, as tpu-info does",
			about: "Tells whether a Cloud TPU host is fit to run a job, why not, and what to do. " +
				"With no command it shows what tpu-info shows, and takes tpu-info's flags.",
			example: "tpuprobe --streaming\ntpuprobe --streaming --on gcloud:my-tpu\ntpuprobe run -- python train.py",
			usual:   "streaming on process metric output",
			unused:  "slice-name",
			run:     (*app).view,
		},
		{
			name: "run", args: "-- JOB...",
			summary: "start a job once the chips are its own, and tell why it failed",
			about: "Waits for its turn at the chips, checks the host as pre-flight does, and runs the job as its child. " +
				"Exits as the job does, and explains a failure or a hang on stderr. " +
				"If the job is not started, it exits as check does.",
			example: "tpuprobe run --log-dir logs -- python train.py\n" +
				"tpuprobe run --hang-after 30m --retry-code 42 -- python train.py",
			usual:  "log-dir hang-after retry-code state wait",
			unused: "min-cores device-plugin slice-name",
			run:    (*app).runJob,
		},
		{
			name: "stacks", args: "[PID...]",
			summary: "show where each Python thread of a running job is",
			about: "Shows the stacks of the chips' holders, or of each PID, and of their descendants, with > at your own code. " +
				"It never pauses or signals them. Exits 2 if there is no job, or a process could not be read.",
			example: "tpuprobe stacks\nsudo tpuprobe stacks 4112 -o json\ntpuprobe stacks --on gcloud:my-tpu --sudo",
			usual:   "on sudo output",
			run:     (*app).stacks,
		},
		{
			name: "explain", args: "[FILE|FOLDER|-]...",
			summary: "tell from a job's logs why it died, and which host was first",
			about: "Reads the logs of one job, from any number of hosts, or else this host's libtpu logs and kernel log. " +
				"Exits 1 when it gives a cause; else 0, or 2 if an input could not be read.",
			example: "tpuprobe explain logs/\ntpuprobe explain --since 2h\ntpuprobe explain --on kubectl:job-name=train",
			usual:   "since on output",
			run:     (*app).explain,
		},
		{
			name: "check", args: "[-- JOB...]",
			summary: "tell whether a host or a slice is well, by exit code",
			about: "Runs a profile's rules. Exits 0 on pass or warn, 1 on fail, and 2 when the verdict is unknown or a flag is wrong. " +
				"With a JOB, it runs pre-flight and, on a pass, becomes the job.",
			example: "tpuprobe check\ntpuprobe check --on gcloud:my-tpu\ntpuprobe check --profile readiness\n" +
				"tpuprobe check --wait 2m -- python train.py",
			usual: "profile on wait verbose output",
			run:   (*app).check,
		},
		{
			name:    "free",
			summary: "end your processes that hold the chips",
			about: "Shows who holds the chips and, if you agree, ends those processes that are yours. " +
				"With no terminal and no --yes it only shows. Exits 0 once the chips are free, and 1 with the reason if not.",
			example: "tpuprobe free\ntpuprobe free --on gcloud:my-tpu\ntpuprobe free --yes && tpuprobe run -- python train.py",
			usual:   "yes on all-users grace wait",
			unused:  jobFlags + " metadata libtpu libtpu-mode python node-name slice-name",
			run:     (*app).free,
		},
		{
			name: "slice", args: "[SOURCE...]",
			summary: "give one verdict on the saved or served snapshots of many hosts",
			about: "Runs the rules on every host's snapshot, and finds the odd one out. A SOURCE is a file of snapshots, " +
				"a folder of them, - for stdin, the URL of a tpuprobe serve, or @FILE for a list of sources.",
			example: "tpuprobe slice snapshots/\ntpuprobe slice http://w0:8441 http://w1:8441\ntpuprobe slice --fleet --on ssh:@hosts.txt",
			usual:   "fleet on verbose output",
			run:     (*app).slice,
		},
		{
			name:    "history",
			summary: "tell what failed on this host, when and how often",
			about: "Tells what check, serve and run saw while they were given --state: each fault, with the command that " +
				"replays it, and each attempt of a job, with the time that it lost.",
			example: "tpuprobe history\nsudo tpuprobe history --acknowledge --note 'tray replaced'",
			usual:   "since acknowledge note yes state",
			run:     (*app).history,
		},
		{
			name:    "serve",
			summary: "keep probing, and answer HTTP, gRPC and Prometheus",
			about: "Probes at an interval and answers from the last result: /readyz, /healthz, /report, /snapshot, /metrics, " +
				"and grpc.health.v1 with --grpc-listen.",
			example: "tpuprobe serve\ntpuprobe serve --listen :8441 --state /var/lib/tpuprobe",
			usual:   "listen state interval metadata",
			run:     (*app).serve,
		},
		{
			name:    "topology",
			summary: "show libtpu's version, the devices and a picture of the mesh",
			about: "Shows the library, the accelerator type, and the devices with their coordinates. " +
				"It says whether they are measured, described by libtpu, configured or inferred.",
			example: "tpuprobe topology\ntpuprobe topology --active -o json",
			usual:   "active output",
			unused:  jobFlags + " node-name slice-name",
			run:     (*app).topology,
		},
		{
			name:    "snapshot",
			summary: "print all that can be read, as JSON",
			about: "Prints all that can be read from the host as versioned JSON, on one line when piped. " +
				"The view, check and topology replay it with --from, and slice compares many.",
			example: "tpuprobe snapshot > host.json\ntpuprobe check --from host.json\n" +
				"srun --label tpuprobe snapshot --pieces | tpuprobe slice -",
			usual:  "redact stacks pid pieces",
			unused: "output",
			run:    (*app).snapshot,
		},
		{
			name: "report", args: "[FILE|FOLDER|-]...",
			summary: "write Markdown for a bug tracker, with names replaced",
			about: "Writes the versions, the findings and the explained log lines as Markdown. Names, addresses and " +
				"credentials are replaced; read it before you post it. With no argument it takes this host's logs.",
			example: "tpuprobe report > report.md\ntpuprobe report train.log",
			usual:   "since",
			unused:  "slice-name",
			run:     (*app).bugReport,
		},
		{
			name:    "compat",
			summary: "tell which image and libtpu go with a framework and a chip",
			about: "With no flags, tells whether this host's chip, frameworks and libtpu fit. With them, looks up what to " +
				"create a VM with. Exits 1 when nothing fits, and 2 when the tables do not know.",
			example: "tpuprobe compat\ntpuprobe compat --framework jax --framework-version 0.6.2 --accelerator v4-8",
			usual:   "framework framework-version accelerator output",
			unused:  jobFlags + " node-name slice-name",
			run:     (*app).compat,
		},
		{
			name: "rules", args: "[ID]",
			summary: "list the rules, or explain one",
			about:   "Lists the rules with their level in each profile, or explains one.",
			example: "tpuprobe rules\ntpuprobe rules devices-free",
			usual:   "output",
			run:     (*app).rules,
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
