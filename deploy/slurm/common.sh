# shellcheck shell=sh
# What healthcheck and prolog share. Keep it in the same folder as they are.
# They set folder to its path, with every link resolved.

# Slurm gives its scripts no search path.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Installed scripts run the binary that was installed with them.
case ${folder:?} in
*/share/tpuprobe/slurm) PATH=${folder%/share/tpuprobe/slurm}/bin:$PATH ;;
esac

if [ -r /etc/default/tpuprobe ]; then
	set -a
	# Without the byte order mark and the carriage returns that an editor on Windows adds.
	eval "$(LC_ALL=C sed '1s/^\xef\xbb\xbf//; s/\r$//' /etc/default/tpuprobe)"
	set +a
fi

node=${SLURMD_NODENAME:-$(hostname -s)}
state=${TPUPROBE_STATE-/var/lib/tpuprobe}

# log MESSAGE [LEVEL]: Slurm discards most of what its scripts print, so this also goes to syslog.
log() {
	printf 'tpuprobe: %s\n' "$1" >&2
	logger -t tpuprobe -p "daemon.${2:-warning}" -- "$1"
}

# is_on NAME VALUE CAUTIOUS: succeeds if a setting says yes. One that says neither counts as CAUTIOUS.
is_on() {
	case $2 in
	[Yy] | [Yy][Ee][Ss] | [Tt][Rr][Uu][Ee] | [Oo][Nn] | 1) return 0 ;;
	"" | [Nn] | [Nn][Oo] | [Ff][Aa][Ll][Ss][Ee] | [Oo][Ff][Ff] | 0) return 1 ;;
	esac
	log "$1=$2 is neither yes nor no, and counts as $3"
	[ "$3" = yes ]
}

# judge FLAG...: sets advice to drain, hold, well or unknown, and cause to "RULE: summary".
judge() {
	output=$(tpuprobe check --profile cron -o node "$@" 2>&1)
	status=$? answer='^(drain|hold|well|unknown)( |$)'
	line=$(printf '%s\n' "$output" | grep -E -m 1 "$answer")
	# The rest is tpuprobe's own trouble, such as a wrong setting or a state folder that is full.
	trouble=$(printf '%s\n' "$output" | grep -Ev -m 1 "$answer")
	if [ -z "$line" ]; then
		line="unknown ${trouble:-exit status $status}"
	elif [ -n "$trouble" ]; then
		log "$trouble"
	fi
	advice=${line%% *} cause=${line#* }
	[ "$advice" = unknown ] || return 0
	cause="no verdict: $cause"
	# Not by default, as one typo in a config file that all nodes share would reach them all.
	if [ "$status" -gt 1 ] && is_on DRAIN_ON_UNKNOWN "${DRAIN_ON_UNKNOWN:-}" no; then
		advice=drain
	fi
}

# judge_and_record FLAG...: also writes the result in the node's state folder.
judge_and_record() {
	judge ${state:+--state "$state"} --metadata="${TPUPROBE_METADATA:-true}" "$@"
}

# with_ending: prints the cause, and what ends a drain for it unless it says so itself.
with_ending() {
	case $cause in
	*"; ends "*) printf '%s\n' "$cause" ;;
	*) printf '%s\n' "$cause; ends once this has passed and the hardware has stayed well" ;;
	esac
}

# shellcheck source-path=SCRIPTDIR source=node.sh
. "$folder/node.sh"
