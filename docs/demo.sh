#!/bin/sh
# Runs tpuprobe on simulated hosts, healthy and broken. Fails if a verdict is
# not the one that the host deserves. Use it through: make demo
set -u
PATH=$(cd "$(dirname "$0")/../bin" && pwd):$PATH
wrong=0

# show TITLE CODE ARGS... runs faketpu, which should exit with CODE.
show() {
	title=$1 want=$2
	shift 2
	printf '\n# %s\n$ faketpu run %s\n' "$title" "$*"
	faketpu run "$@"
	expect "$want" $?
}

# show_slice TITLE CODE FAULT judges the four hosts of a slice.
show_slice() {
	printf '\n# %s\n$ faketpu slice v6e-16 --fault %s -- tpuprobe snapshot --pieces | tpuprobe slice -\n' "$1" "$3"
	faketpu slice v6e-16 --fault "$3" -- tpuprobe snapshot --pieces | tpuprobe slice -
	expect "$2" $?
}

# expect WANT CODE
expect() {
	want=$1 code=$2
	echo "(exit $code)"
	if [ "$code" != "$want" ]; then
		echo "demo: that should have been exit $want" >&2
		wrong=1
	fi
}

# Look.
show "A job is running: the tpu-info view" 0 v6e-4 --fault job -- tpuprobe
show "The mesh of the chips" 0 v6e-4 -- tpuprobe topology
show "A healthy host is ready" 0 v6e-4 -- tpuprobe check --profile readiness
show "A chip has fallen off the bus" 1 v6e-4 --fault chip-missing -- tpuprobe check --profile readiness
show "A job uses one core of eight: a warning" 0 v5e-8 --fault one-core -- tpuprobe check

# Launch.
show "Another job has the chips" 1 v6e-4 --fault stray-holder -- tpuprobe check --profile preflight
show "libtpu crashes as it loads" 1 v6e-4 --fault lib-abort -- tpuprobe check --profile preflight
show "A chip gets one bit wrong" 1 v6e-4 --fault wrong-bit -- tpuprobe check --active

# Find a hang.
show_slice "A slice hangs, and one worker is why: a warning" 0 input-stall
show_slice "libtpu reports a stall, and nothing has run since" 1 stalled
show "A job hangs without a word, and run ends it" 124 v6e-4 -- tpuprobe run --hang-after 3s -- sleep 1000

# Explain a death.
show_slice "The job has died on one worker of a slice" 1 worker-died
show "Why the last job died" 1 v3-8 --fault fatal-log -- tpuprobe explain
printf '\nThese hosts were simulated. For more of them: bin/faketpu list\n'
exit "$wrong"
