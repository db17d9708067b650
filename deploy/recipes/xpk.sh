#!/bin/sh
# Creates an XPK workload that is restarted for a bad host, an eviction or a hang, and
# not for a bad program. The image needs tpuprobe on its PATH, as from the wheel.
#   xpk.sh 'python3 train.py' --cluster C --workload W --tpu-type v6e-16 --docker-image IMAGE
#
# XPK restarts on 42 and on 127 to 255, up to --max-restarts, which is otherwise 0.
# So a program that aborts or segfaults is tried again too, up to that bound.
set -eu
job=${1:?give the command of the job, then the flags of xpk workload create}
shift

# XPK passes SIGTERM only to the process that it started, hence the exec. Without
# --retry-term, an evicted job that saves and exits 0 would count as complete.
exec xpk workload create --max-restarts 10 "$@" \
	--command "exec tpuprobe run --retry-code 42 --retry-term --hang-after 30m --wait 2m -- $job"
