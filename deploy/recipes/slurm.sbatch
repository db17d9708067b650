#!/bin/bash
# A batch job that is requeued for a bad host, a preemption or a hang, and not for a
# bad program. Submit it from a folder that all nodes share:
#   sbatch --nodes=4 slurm.sbatch python3 train.py
# Afterwards, tpuprobe explain job-ID/logs tells why it failed.
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
set -u
retries=${RETRIES:-10}

# Slurm itself requeues the job when a node is lost, and this count has those too.
earlier=${SLURM_RESTART_COUNT:-0}
if ((earlier > retries)); then
	echo "giving up after $retries retries" >&2
	exit 1
fi
export FOLDER=$PWD/job-$SLURM_JOB_ID
export FIRST=$FOLDER/first-exit-$earlier
mkdir -p "$FOLDER" || exit

# srun exits with the highest code of any worker, and the first one is what counts. So each
# worker that fails by itself tries to leave its code in a link, which only one can make.
# shellcheck disable=SC2016 # the worker's shell expands these
worker='
trap told=yes TERM
tpuprobe run --retry-code 42 --hang-after 30m --wait 2m \
	--state "$FOLDER/state-$SLURM_PROCID" --log-dir "$FOLDER/logs" -- "$@"
code=$?
[ $code = 0 ] || [ "${told-}" ] || ln -s $code "$FIRST" 2>/dev/null
exit $code'
srun --kill-on-bad-exit bash -c "$worker" worker "$@"
code=$?
first=$(readlink "$FIRST") && code=$first

# A job that is given time to save before its preemption may have exited with any code.
preempted=$(squeue --noheader --jobs="$SLURM_JOB_ID" --Format=PreemptTime)
[[ $preempted != [0-9]* ]] || code=42

if ((code == 42 && earlier < retries)); then
	scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
