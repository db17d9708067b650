# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one cause on two hosts of a slice pages once it lasts, and until they have stayed well
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w1:8441",host="w1",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w2:8441",host="w2",slice="a"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="chip-status",code="chip-dead",status="fail",owner="hardware",action="reboot",silenced="false"}
        values: 1x9 stale
      - series: tpuprobe_finding{instance="w1:8441",rule="chip-status",code="chip-dead",status="fail",owner="hardware",action="reboot",silenced="false"}
        values: 1x9 stale
      - series: tpuprobe_finding{instance="w2:8441",rule="slice-error",code="slice-failed",status="fail",owner="peer",action="check-peer",silenced="false"}
        values: 1x9
    alert_rule_test:
      - {eval_time: 1m, alertname: TPUSliceFault}
      - eval_time: 5m
        alertname: TPUSliceFault
        exp_alerts:
          - exp_labels: {severity: critical, slice: a, code: chip-dead}
            exp_annotations:
              summary: "chip-dead on w0, w1, in slice a"
              description: "For chip-dead: reboot. For the fix, run tpuprobe check on the host."
              runbook_url: &runbook https://github.com/tpuprobe/tpuprobe/blob/main/docs/rollout.md#runbook
      - {eval_time: 5m, alertname: TPUFleetFault}
      - eval_time: 35m
        alertname: TPUSliceFault
        exp_alerts:
          - exp_labels: {severity: critical, slice: a, code: chip-dead}
            exp_annotations:
              summary: "chip-dead on w0, w1, in slice a"
              description: "For chip-dead: reboot. For the fix, run tpuprobe check on the host."
              runbook_url: *runbook
      - {eval_time: 41m, alertname: TPUSliceFault}

  - name: a blink pages nobody, and a chip that flaps pages once, under its first name
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="chip-status",code="chip-dead",status="fail",owner="hardware",action="reboot",silenced="false"}
        values: 1 stale _ 1 stale 1 stale
      - series: tpuprobe_finding{instance="w0:8441",rule="fault-repeats",code="hardware-unreliable",status="warn",owner="hardware",action="replace",silenced="false"}
        values: _x6 1x90
    alert_rule_test:
      - {eval_time: 4m, alertname: TPUSliceFault}
      - eval_time: 80m
        alertname: TPUSliceFault
        exp_alerts:
          - exp_labels: {severity: critical, slice: a, code: chip-dead}
            exp_annotations:
              summary: "chip-dead on w0, in slice a"
              description: "For hardware-unreliable: replace. For the fix, run tpuprobe check on the host."
              runbook_url: *runbook

  - name: a cause on more hosts than the breaker allows, in several slices, is the fleet's
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w1:8441",host="w1",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="x0:8441",host="x0",slice="b"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="driver-bound",code="no-driver",status="fail",owner="host",action="fix-host",silenced="false"}
        values: 1x9
      - series: tpuprobe_finding{instance="w1:8441",rule="driver-bound",code="no-driver",status="fail",owner="host",action="fix-host",silenced="false"}
        values: 1x9
      - series: tpuprobe_finding{instance="x0:8441",rule="driver-bound",code="no-driver",status="fail",owner="host",action="fix-host",silenced="false"}
        values: 1x9
    alert_rule_test:
      - eval_time: 1m
        alertname: TPUFleetFault
        exp_alerts:
          - exp_labels: {severity: critical, code: no-driver}
            exp_annotations:
              summary: "no-driver on 3 hosts, such as w0"
              description: "For no-driver: fix-host. The breaker keeps most of them in service. For what they share, run tpuprobe slice --fleet."
              runbook_url: *runbook

  - name: a hung job, a job that holds the chips and a silenced fault raise nothing
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="job-hang",code="job-hung",status="fail",owner="job",action="retry",silenced="false"}
        values: 1x40
      - series: tpuprobe_finding{instance="w0:8441",rule="holder-stale",code="holder-stopped",status="warn",owner="host",action="stop-holder",silenced="false"}
        values: 1x40
      - series: tpuprobe_finding{instance="w0:8441",rule="pci-errors",code="pcie-errors",status="warn",owner="hardware",action="reboot",silenced="true"}
        values: 1x40
    promql_expr_test:
      - {eval_time: 35m, expr: 'ALERTS', exp_samples: []}

  - name: a wrong setting warns soon, and a warning after half an hour
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="chips-count",code="expect-chips-wrong",status="fail",owner="environment",action="fix-environment",silenced="false"}
        values: 1x40
      - series: tpuprobe_finding{instance="w0:8441",rule="pci-errors",code="pcie-errors",status="warn",owner="hardware",action="reboot",silenced="false"}
        values: 1x40
    alert_rule_test:
      - eval_time: 2m
        alertname: TPURuleFailing
        exp_alerts:
          - exp_labels: {severity: warning, host: w0, slice: a, rule: chips-count, code: expect-chips-wrong, status: fail, owner: environment, action: fix-environment}
            exp_annotations:
              summary: "chips-count fails on w0: expect-chips-wrong"
              runbook_url: *runbook
      - {eval_time: 29m, alertname: TPURuleWarning}
      - eval_time: 30m
        alertname: TPURuleWarning
        exp_alerts:
          - exp_labels: {severity: warning, host: w0, slice: a, rule: pci-errors, code: pcie-errors, status: warn, owner: hardware, action: reboot}
            exp_annotations:
              summary: "pci-errors warns on w0: pcie-errors"
              runbook_url: *runbook

  - name: a preemption is told once for the slice, at once
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w1:8441",host="w1",slice="a"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="maintenance",code="vm-preempted",status="warn",owner="platform",action="checkpoint",silenced="false"}
        values: 1x3
      - series: tpuprobe_finding{instance="w1:8441",rule="maintenance",code="vm-preempted",status="warn",owner="platform",action="checkpoint",silenced="false"}
        values: 1x3
    alert_rule_test:
      - eval_time: 0m
        alertname: TPUSliceEnding
        exp_alerts:
          - exp_labels: {severity: warning, slice: a}
            exp_annotations:
              summary: "Maintenance or preemption is about to end the job on slice a"
              runbook_url: *runbook

  - name: a broken libtpu, and the rule that it leaves unchecked, each warn once for the fleet
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="x0:8441",host="x0",slice="b"}', values: 1x99}
      - series: tpuprobe_finding{instance="w0:8441",rule="libtpu-loads",code="libtpu-broken",status="warn",owner="environment",action="fix-environment",silenced="false"}
        values: 1x70
      - {series: 'tpuprobe_unchecked{instance="w0:8441",rule="ici-links"}', values: 1x70}
      - series: tpuprobe_finding{instance="x0:8441",rule="libtpu-loads",code="libtpu-broken",status="warn",owner="environment",action="fix-environment",silenced="false"}
        values: 1x70
      - {series: 'tpuprobe_unchecked{instance="x0:8441",rule="ici-links"}', values: 1x70}
    alert_rule_test:
      - eval_time: 10m
        alertname: TPULibtpuBroken
        exp_alerts:
          - exp_labels: {severity: warning, code: libtpu-broken}
            exp_annotations:
              summary: "libtpu-broken on 2 hosts"
              runbook_url: *runbook
      - {eval_time: 59m, alertname: TPURuleUnchecked}
      - eval_time: 60m
        alertname: TPURuleUnchecked
        exp_alerts:
          - exp_labels: {severity: warning, rule: ici-links}
            exp_annotations:
              summary: "ici-links has no evidence on 2 of the hosts"
              runbook_url: *runbook

  - name: unknown is not healthy, and neither is a config that was refused
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w1:8441",host="w1",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_status{instance="w0:8441",status="unknown"}', values: 1x20}
      - {series: 'tpuprobe_status{instance="w1:8441",status="unknown"}', values: 0x20}
      - {series: 'tpuprobe_config_ok{instance="w0:8441"}', values: 1x20}
      - {series: 'tpuprobe_config_ok{instance="w1:8441"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: TPUHealthUnknown}
      - eval_time: 10m
        alertname: TPUHealthUnknown
        exp_alerts:
          - exp_labels: {severity: warning, host: w0, slice: a}
            exp_annotations:
              summary: "tpuprobe cannot read its evidence on w0"
              runbook_url: *runbook
      - eval_time: 10m
        alertname: TPUConfigBad
        exp_alerts:
          - exp_labels: {severity: warning, instance: "w1:8441"}
            exp_annotations:
              summary: "tpuprobe on w1:8441 refuses its new config, and keeps the last good one"
              runbook_url: *runbook

  - name: half of the chips go
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w1:8441",host="w1",slice="a"}', values: 1x99}
      - {series: 'tpuprobe_chips{instance="w0:8441"}', values: 8x4 4x10}
      - {series: 'tpuprobe_chips{instance="w1:8441"}', values: 4x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: TPUChipsLost}
      - eval_time: 8m
        alertname: TPUChipsLost
        exp_alerts:
          - exp_labels: {severity: warning, host: w0, slice: a}
            exp_annotations:
              summary: "w0 is down to 4 chips"
              runbook_url: *runbook

  - name: the timer stops and the file stays
    interval: 1m
    input_series:
      - {series: 'tpuprobe_last_run_timestamp_seconds{instance="w0"}', values: 0x30}
      - {series: 'tpuprobe_last_run_timestamp_seconds{instance="w1"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: TPUProbeStale}
      - eval_time: 16m
        alertname: TPUProbeStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: w0}
            exp_annotations:
              summary: "tpuprobe has not finished a run on w0 for 15 minutes"
              runbook_url: *runbook

  - name: w0 answers without our metrics, w1 goes on, and db never had a TPU
    interval: 1m
    input_series:
      - {series: 'up{instance="w0"}', values: 1x20}
      - {series: 'up{instance="w1"}', values: 1x20}
      - {series: 'up{instance="db"}', values: 1x20}
      - {series: 'tpuprobe_last_run_timestamp_seconds{instance="w0"}', values: 0 60 stale}
      - {series: 'tpuprobe_last_run_timestamp_seconds{instance="w1"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: TPUProbeMissing}
      - eval_time: 10m
        alertname: TPUProbeMissing
        exp_alerts:
          - exp_labels: {severity: warning, instance: w0}
            exp_annotations:
              summary: "w0 has stopped reporting TPU health"
              runbook_url: *runbook

  - name: x0 stops answering and w1 leaves its slice; slice c is deleted, and the pod of p0 is replaced
    interval: 1m
    input_series:
      - {series: 'tpuprobe_info{instance="x0:8441",host="x0",slice="b"}', values: 1 1 stale}
      - {series: 'up{instance="x0:8441"}', values: 1 1 0x20}
      - {series: 'tpuprobe_info{instance="w0:8441",host="w0",slice="a",worker="0"}', values: 1x99}
      - {series: 'tpuprobe_info{instance="w1:8441",host="w1",slice="a",worker="1"}', values: 1 1 stale}
      - {series: 'tpuprobe_info{instance="y0:8441",host="y0",slice="c",worker="0"}', values: 1 1 stale}
      - {series: 'tpuprobe_info{instance="p0:8441",host="p0",slice="d"}', values: 1 1 stale}
      - {series: 'up{instance="p0:8441"}', values: 1 1 0x20}
      - {series: 'tpuprobe_info{instance="new:8441",host="p0",slice="d"}', values: _x3 1x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: TPUHostVanished}
      - eval_time: 10m
        alertname: TPUHostVanished
        exp_alerts:
          - exp_labels: {severity: critical, host: w1, slice: a}
            exp_annotations:
              summary: "w1 in slice a has vanished"
              description: "See whether the machine still runs, and restart or replace it."
              runbook_url: *runbook
          - exp_labels: {severity: critical, host: x0, slice: b}
            exp_annotations:
              summary: "x0 in slice b has vanished"
              description: "See whether the machine still runs, and restart or replace it."
              runbook_url: *runbook
