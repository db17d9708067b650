# shellcheck shell=sh
# All that changes a node in Slurm, with the breaker and the trial mode that guard it.
# common.sh reads this file, and sets node and state.
: "${node:?}" "${state?}"

trial=no
! is_on DRY_RUN "${DRY_RUN:-}" yes || trial=yes
# A line for each time that the trial would have drained or resumed this node.
ledger=${state:-/var/lib/tpuprobe}/trial

# read_node: sets record to what Slurm knows of the node, and reason to why it is out of service, if it is.
read_node() {
	record=$(scontrol show node "$node") || {
		log "cannot read the state of $node"
		return 1
	}
	reason=$(printf '%s\n' "$record" | sed -n '/^ *Reason=/{s/^ *Reason=//;s/ \[[^][]*\]$//;p;q;}')
	if [ "$trial" = yes ] && [ -z "$reason" ] && [ -r "$ledger" ]; then
		reason=$(sed -n '$s/^[^ ]* would have drained [^ ]*: //p' "$ledger")
	fi
}

# is_idle: succeeds if the node is drained, and its last job has ended.
is_idle() {
	printf '%s\n' "$record" | grep -E '^ *State=IDLE\+[^ ]*DRAIN' | grep -qv COMPLETING
}

# pretend VERB WHY: logs and counts what the trial would have done.
pretend() {
	mkdir -p "${ledger%/*}"
	printf '%s would have %s %s: %s\n' "$(date -u +%FT%TZ)" "$1" "$node" "$2" >>"$ledger"
	log "trial: would have $1 $node (count $(grep -c "^[^ ]* would have $1 " "$ledger")): $2"
}

# breaker_allows REASON: succeeds unless these scripts already hold their share of the nodes.
# Nodes that are powered down (~) do not count towards that share: a cloud has many.
breaker_allows() {
	nodes=$(sinfo --all --Node --noheader --format='%N %T %E') || {
		log "not draining $node, as the drained nodes cannot be counted: $1" crit
		return 1
	}
	excess=$(printf '%s\n' "$nodes" | awk -v percent="$percent" '
		seen[$1]++ { next } # a node is listed once for each of its partitions
		$3 == "tpuprobe:" || $3 " " $4 == "tpuprobe prolog:" { held++; all++; next }
		$2 !~ /~/ { all++ }
		END { if (held >= 2 && held >= int(all * percent / 100)) print held " of " all }')
	[ -n "$excess" ] || return 0
	log "BREAKER: not draining $node, as tpuprobe already holds $excess nodes: $1" crit
	return 1
}

# The lock that makes counting and draining one step, when all nodes check at once. It is a
# reservation, as Slurm gives a name out only once, and drops it after a minute if its maker dies.
lock=tpuprobe-breaker
take_lock() {
	refusal=$(scontrol create reservation ReservationName="$lock" Nodes="$node" Users=root \
		StartTime=now Duration=1 Flags=MAINT,OVERLAP,IGNORE_JOBS 2>&1)
}

# drain_within_limit REASON: waits at most lock_wait seconds for its turn.
drain_within_limit() {
	percent=${DRAIN_PERCENT:-10} percent=${percent%\%}
	case $percent in
	100)
		set_reason draining "$1"
		return
		;;
	"" | *[!0-9]*) percent=10 && log "DRAIN_PERCENT=$DRAIN_PERCENT is no whole number, and counts as 10" ;;
	esac
	give_up=$(($(date +%s) + ${lock_wait:?}))
	while breaker_allows "$1"; do
		if take_lock; then
			# Somebody may have drained the node while it waited for its turn.
			read_node && { [ -n "$reason" ] || { breaker_allows "$1" && set_reason draining "$1"; }; }
			drained=$?
			scontrol delete ReservationName="$lock"
			return "$drained"
		elif [ "$(date +%s)" -ge "$give_up" ]; then
			log "not draining $node yet, as Slurm refuses the reservation $lock ($refusal): $1" crit
			break
		fi
		sleep "0.$(($$ % 7 + 3))" # so that the nodes do not all ask again together
	done
	return 1
}

# set_reason VERB REASON
set_reason() {
	log "$1 $node: $2"
	scontrol update NodeName="$node" State=DRAIN Reason="$2" && return
	log "cannot drain $node"
	return 1
}

# drain REASON: succeeds if the node is then out of service. It needs read_node, and leaves another's
# reason in place: were that replaced, healthcheck would resume a node that somebody took out on purpose.
drain() {
	if [ "$trial" = yes ]; then
		[ -n "$reason" ] || pretend drained "$1"
		return 1
	fi
	case $reason in
	"$1") ;;
	"") drain_within_limit "$1" ;;
	"tpuprobe: "*) set_reason holding "$1" ;;
	*) log "$node is already out of service ($reason), and also: $1" ;;
	esac
}

# resume WHY
resume() {
	if [ "$trial" = yes ]; then
		# A real drain from before the trial stays, and is counted once.
		tail -n 1 "$ledger" 2>/dev/null | grep -q '^[^ ]* would have resumed ' || pretend resumed "$1"
		return 0
	fi
	log "resuming $node: $1"
	# Unlike RESUME, this does not bring up a node that is also down.
	scontrol update NodeName="$node" State=UNDRAIN || log "cannot resume $node"
}
