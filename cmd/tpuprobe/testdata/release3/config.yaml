expect_chips: 4
thresholds:
  hbm_percent: 50
  stall_after: 1m
silences:
  - rule: hbm-pressure
    code: hbm-nearly-full
    hosts: ["*"]
    until: 2100-01-31
    reason: this server fills its HBM on purpose
rules:
  - id: much-hbm
    metric: hbm_usage
    above: 1
    levels: {cron: fail}
    owner: job
    action: fix-job
    fix: use a smaller batch
messages:
  - code: shard-missing
    phrases: ["no such shard"]
    also: ["loader"]
    unless: ["retrying"]
    details: 'shard (?P<shard>\d+)'
    role: cause
    owner: environment
    action: fix-environment
    meaning: the data set is not fully copied
    fix: run the copy job again
