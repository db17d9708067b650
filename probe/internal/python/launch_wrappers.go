package python

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/source"
)

type option struct{ name, value string }

// splitOptions reads options up to the first operand, as getopt does. valued
// lists those that take a value, with spaces between.
func splitOptions(args []string, valued string) (options []option, rest []string) {
	takesValue := strings.Fields(valued)
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		arg := args[0]
		if args = args[1:]; arg == "--" {
			break
		}
		name, value, attached := strings.Cut(arg, "=")
		if !strings.HasPrefix(arg, "--") {
			for name, value = arg[:2], arg[2:]; value != "" && !slices.Contains(takesValue, name); name, value = "-"+value[:1], value[1:] {
				options = append(options, option{name: name})
			}
			attached = value != ""
		}
		if !attached && len(args) > 0 && slices.Contains(takesValue, name) {
			value, args = args[0], args[1:]
		}
		options = append(options, option{name, value})
	}
	return options, args
}

// lastOption returns the value of an option that has several spellings.
func lastOption(options []option, names ...string) (value string, given bool) {
	for _, o := range slices.Backward(options) {
		if slices.Contains(names, o.name) {
			return o.value, true
		}
	}
	return "", false
}

func hasOption(options []option, names ...string) bool {
	_, given := lastOption(options, names...)
	return given
}

// plainWrapper describes a program that starts a command with the same variables
// and folder: its options that take a value, and its operands before the command.
func plainWrapper(name string) (valued string, operands int, ok bool) {
	switch name {
	case "nohup", "setsid", "unbuffer", "prlimit", "dumb-init", "command":
		return "", 0, true
	case "tini":
		return "-p -e", 0, true
	case "timeout":
		return "-k --kill-after -s --signal", 1, true
	case "nice":
		return "-n --adjustment", 0, true
	case "ionice":
		return "-c --class -n --classdata", 0, true
	case "stdbuf":
		return "-i --input -o --output -e --error", 0, true
	case "time":
		return "-f --format -o --output", 0, true
	case "taskset", "chrt":
		return "", 1, true
	case "flock":
		return "-w --wait --timeout -E --conflict-exit-code", 1, true
	case "numactl":
		return "-N --cpunodebind -m --membind -C --physcpubind -i --interleave -p --preferred", 0, true
	}
	return "", 0, false
}

// assign takes the NAME=value words from the start of a command.
func (l *launch) assign(args []string) []string {
	for len(args) > 0 {
		name, _, ok := strings.Cut(args[0], "=")
		if !ok || name == "" || variableName(name) != name {
			break
		}
		l.env, args = l.env.With(args[0]), args[1:]
	}
	return args
}

func (l *launch) followEnv(args []string) error {
	options, rest := splitOptions(args, "-u --unset -C --chdir -S --split-string -a --argv0")
	if len(rest) > 0 && rest[0] == "-" {
		l.env, rest = nil, rest[1:]
	}
	for _, o := range options {
		switch o.name {
		case "-i", "--ignore-environment":
			l.env = nil
		case "-u", "--unset":
			l.env = l.env.With(o.value + "=")
		case "-C", "--chdir":
			l.dir = l.abs(o.value)
		case "-S", "--split-string":
			words, err := l.wordsOf(o.value)
			if err != nil {
				return err
			}
			return l.followEnv(append(words, rest...))
		}
	}
	return l.follow(l.assign(rest))
}

// followSudo applies the policy that distributions ship: env_reset and a secure_path.
func (l *launch) followSudo(args []string) error {
	options, rest := splitOptions(args, "-u --user -g --group -D --chdir -C --close-from -p --prompt -T --command-timeout -r --role -t --type")
	user, _ := lastOption(options, "-u", "--user")
	l.otherUser = user != "" && user != "root" && user != "#0"
	home := "HOME=" + l.homeOf(cmp.Or(user, "root"))

	env := source.Environment{home}
	if hasOption(options, "-E") || slices.Contains(options, option{name: "--preserve-env"}) {
		env = l.env.With("PYTHONPATH=", "PYTHONHOME=", "PYTHONUSERBASE=") // on sudo's list of unsafe ones
	}
	env = env.With("PATH=" + l.securePath())
	for _, o := range options {
		switch o.name {
		case "--preserve-env":
			for name := range strings.SplitSeq(o.value, ",") {
				if name != "PATH" {
					env = env.With(name + "=" + l.env.Get(name))
				}
			}
		case "-H", "--set-home":
			env = env.With(home)
		case "-D", "--chdir":
			l.dir = l.abs(o.value)
		case "-i", "--login":
			l.doubt = "sudo -i runs a login shell, whose profile can choose another"
		}
	}
	l.env = env
	return l.follow(l.assign(rest))
}

// securePath returns sudo's PATH: that of /etc/sudoers, which only root can read, or else Debian's.
func (l *launch) securePath() string {
	for _, line := range linesOf(l.h, "/etc/sudoers") {
		if _, value, ok := strings.Cut(line, "secure_path"); ok && strings.HasPrefix(line, "Defaults") {
			return strings.Trim(value, "= \t\"")
		}
	}
	return "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}
