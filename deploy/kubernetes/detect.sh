#!/bin/sh
# The plugin that node-problem-detector runs, once for each condition:
#   detect.sh unhealthy   checks the node, and exits 1 while it has a fault
#   detect.sh failing     exits 1 while those checks give no verdict
# Neither exits 2, as the status Unknown would taint the node. A condition changes
# only after some results in a row, and a check with no verdict leaves TPUUnhealthy as it is.
in_a_row=${DETECT_IN_A_ROW:-3}
results=/run/tpuprobe
# The fault is kept on the node, so that a new pod does not clear the condition.
kept=${TPUPROBE_STATE:-$results}/condition

# streak NAME: records a result, and succeeds if it is the last of enough in a row.
streak() {
	{ read -r last count <"$results/streak"; } 2>/dev/null
	[ "$last" = "$1" ] || count=0
	count=$((count + 1))
	echo "$1 $count" >"$results/streak"
	[ "$count" -ge "$in_a_row" ]
}

# keep CAUSE: sets the fault, and says what ends it.
keep() {
	case $1 in
	*"; ends "*) printf '%s\n' "$1" ;;
	*) printf '%s\n' "$1; ends once this has passed and the hardware has stayed well" ;;
	esac >"$results/fault"
	cmp -s "$results/fault" "$kept" || cp "$results/fault" "$kept"
}

check() {
	rule=$(cat "$results/fault" "$kept" 2>/dev/null | sed 's/:.*//;q')
	# Into a file, as a process that is stuck in a driver would keep a pipe open.
	timeout -s KILL 30 /opt/tpuprobe/tpuprobe check --root=/host --profile="${TPUPROBE_PROFILE:-readiness}" \
		--timeout="${TPUPROBE_TIMEOUT:-5s}" -o node ${rule:+--drained-for "$rule"} >"$results/output" 2>&1
	status=$?
	line=$(grep -E -m 1 '^(drain|hold|well|unknown)( |$)' "$results/output") || line="unknown $(head -n 1 "$results/output")"
	advice=${line%% *} cause=${line#* }
	[ "$advice" = unknown ] || rm -f "$results/trouble"
	streak "$advice" || return
	case $advice in
	drain) keep "$cause" ;;
	hold) [ -z "$rule" ] || keep "$cause" ;;
	well) rm -f "$results/fault" "$kept" ;;
	unknown) printf '%s\n' "${cause:-tpuprobe ended with status $status}" >"$results/trouble" ;;
	esac
}

# report PREFIX FILE...: exits 1 with the first file that has a cause.
report() {
	prefix=$1
	shift
	for file; do
		if [ -s "$file" ]; then
			printf '%s%s\n' "$prefix" "$(cat "$file")"
			exit 1
		fi
	done
	exit 0
}

case $1 in
unhealthy)
	check
	report "${DRY_RUN:+would have drained: }" "$results/fault" "$kept"
	;;
*) report "" "$results/trouble" ;;
esac
