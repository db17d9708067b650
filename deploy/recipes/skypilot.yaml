# A managed job that is recovered after a bad host, a preemption or a hang, and not
# after a bad program. Put tpuprobe's wheel in the working folder, set the bucket,
# the TPU and the command, then:
#   sky jobs launch skypilot.yaml
name: train
workdir: .

resources:
  accelerators: tpu-v6e-16
  accelerator_args:
    runtime_version: v2-alpha-tpuv6e
  job_recovery:
    max_restarts_on_errors: 0
    recover_on_exit_codes: [42]

# A new VM has no old files, so the count of attempts is kept here, with the logs.
file_mounts:
  /attempts:
    source: gs://YOUR-BUCKET
    mode: MOUNT

envs:
  RETRIES: 10

setup: |
  pip install "jax[tpu]" tpuprobe-*.whl

run: |
  set -eu
  job=/attempts/$SKYPILOT_TASK_ID # the same after each recovery
  mine=$job/state/$SKYPILOT_NODE_RANK
  mkdir -p "$mine/starts"
  earlier=$(ls "$mine/starts" | wc -l)
  touch "$mine/starts/$earlier"

  # SkyPilot recovers on 42 without any limit, so the last attempt uses another code.
  # A VM that it finds preempted it replaces in any case.
  code=42
  [ "$earlier" -lt "$RETRIES" ] || code=43
  tpuprobe run --retry-code $code --metadata --hang-after 30m --wait 2m \
    --state "$mine" --log-dir "$job/logs" -- python3 train.py
