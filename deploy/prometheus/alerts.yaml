# Alerts on the metrics of `tpuprobe serve` and of `tpuprobe check -o prometheus`, for Prometheus 2.42
# or later. What a job's own code or a peer causes raises nothing. alertmanager.yaml goes with these.
groups:
  - name: tpuprobe
    rules:
      # Each target's host and slice. One that does not name its host goes by its address.
      - record: tpuprobe:host
        expr: |
          group by (job, instance, host, slice, worker) (
            tpuprobe_info{host!=""} or label_replace(tpuprobe_info{host=""}, "host", "$1", "instance", "(.*)")
          )

      # A job that merely holds the chips is no fault, though pre-flight counts it against the host.
      - record: tpuprobe:finding
        expr: |
          group by (host, slice, rule, code, status, owner, action) (
            (tpuprobe_finding{silenced="false"} unless tpuprobe_finding{owner="host", action=~"stop-holder|wait"})
              * on (job, instance) group_left (host, slice) tpuprobe:host
          )

      # What drains a node, or would in a trial.
      - record: tpuprobe:fault
        expr: |
          group by (host, slice, code, owner, action) (
            tpuprobe:finding{status="fail", owner=~"hardware|host"} or tpuprobe:finding{status="warn", rule="fault-repeats"}
          )

      # A fault that comes and goes keeps its first name, and so its page, once tpuprobe calls the host unreliable.
      - record: tpuprobe:cause
        expr: |
          group by (host, slice, code) (
            tpuprobe:fault{code!~"hardware-unreliable|fault-repeats"}
              or (
                last_over_time(tpuprobe:fault{code!~"hardware-unreliable|fault-repeats", owner="hardware"}[1d])
                  and on (host) tpuprobe:fault{code=~"hardware-unreliable|fault-repeats"}
              )
              or on (host) tpuprobe:fault
          )

      # The most hosts that the breaker lets drain: a tenth, and at least two.
      - record: tpuprobe:drain_limit
        expr: clamp_min(floor(count(group by (host) (tpuprobe:host)) / 10), 2)

      # A host that does not answer, or a worker that has left a slice that goes on. A
      # slice that has left service discovery whole was deleted, which is no fault.
      - record: tpuprobe:vanished
        expr: |
          group by (host, slice) (
            (last_over_time(tpuprobe:host[1d]) and on (job, instance) up == 0)
              or (
                last_over_time(tpuprobe:host{worker!=""}[1d]) and on (slice) tpuprobe:host
                  unless on (slice, worker) tpuprobe:host
              )
          ) unless on (host) tpuprobe:host

      # It fires until the host has stayed well for as long as a drain lasts, so a relapse does not page again.
      - alert: TPUSliceFault
        expr: count by (slice, code) (tpuprobe:cause)
        for: 2m
        keep_firing_for: 30m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.code }} on
            {{ range $i, $h := printf "tpuprobe:cause{slice=%q,code=%q}" $labels.slice $labels.code | query | sortByLabel "host" }}
            {{- if lt $i 4 }}{{ $h.Labels.host }}, {{ else if eq $i 4 }}and more, {{ end }}{{ end -}}
            in slice {{ $labels.slice }}
          description: >-
            {{ range printf "count by (code, action) (tpuprobe:fault{slice=%q})" $labels.slice | query | sortByLabel "code" -}}
            For {{ .Labels.code }}: {{ .Labels.action }}. {{ end }}For the fix, run tpuprobe check on the host.
          runbook_url: &runbook https://github.com/tpuprobe/tpuprobe/blob/main/docs/rollout.md#runbook

      # It starts before the slices' own alerts and ends after them, as Alertmanager lets it stand for them.
      - alert: TPUFleetFault
        expr: |
          count by (code) (tpuprobe:cause) > scalar(tpuprobe:drain_limit)
            and count by (code) (group by (code, slice) (tpuprobe:cause)) > 1
        for: 1m
        keep_firing_for: 45m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.code }} on {{ $value }} hosts, such as
            {{ printf "tpuprobe:cause{code=%q}" $labels.code | query | sortByLabel "host" | first | label "host" }}
          description: >-
            {{ range printf "count by (action) (tpuprobe:fault{code=%q})" $labels.code | query | sortByLabel "action" -}}
            For {{ $labels.code }}: {{ .Labels.action }}. {{ end }}The breaker keeps most of them in service.
            For what they share, run tpuprobe slice --fleet.
          runbook_url: *runbook

      - alert: TPUHostVanished
        expr: tpuprobe:vanished
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} in slice {{ $labels.slice }} has vanished"
          description: See whether the machine still runs, and restart or replace it.
          runbook_url: *runbook

      - alert: TPURuleFailing
        expr: tpuprobe:finding{status="fail", owner="environment"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rule }} fails on {{ $labels.host }}: {{ $labels.code }}"
          runbook_url: *runbook

      - alert: TPURuleWarning
        expr: tpuprobe:finding{status="warn", owner=~"hardware|host", rule!="fault-repeats"}
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rule }} warns on {{ $labels.host }}: {{ $labels.code }}"
          runbook_url: *runbook

      - alert: TPUSliceEnding
        expr: group by (slice) (tpuprobe:finding{owner="platform", action="checkpoint"})
        labels:
          severity: warning
        annotations:
          summary: "Maintenance or preemption is about to end the job on slice {{ $labels.slice }}"
          runbook_url: *runbook

      - alert: TPURuleUnchecked
        expr: |
          count by (rule) (
            group by (rule, host) (
              (tpuprobe_unchecked unless on (job, instance) tpuprobe_status{status="unknown"} == 1)
                * on (job, instance) group_left (host) tpuprobe:host
            )
          )
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rule }} has no evidence on {{ $value }} of the hosts"
          runbook_url: *runbook

      - alert: TPULibtpuBroken
        expr: count by (code) (tpuprobe:finding{rule=~"libtpu-.+"}) >= scalar(tpuprobe:drain_limit)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.code }} on {{ $value }} hosts"
          runbook_url: *runbook

      - alert: TPUHealthUnknown
        expr: group by (host, slice) (tpuprobe:host and on (job, instance) tpuprobe_status{status="unknown"} == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "tpuprobe cannot read its evidence on {{ $labels.host }}"
          runbook_url: *runbook

      # A probe that remembers the host fails chips-count for this, which pages.
      # One that has no state folder sees four chips of eight as a whole host.
      - alert: TPUChipsLost
        expr: |
          min by (host, slice) (
            (tpuprobe_chips < max_over_time(tpuprobe_chips[1d])) * on (job, instance) group_left (host, slice) tpuprobe:host
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} is down to {{ $value }} chips"
          runbook_url: *runbook

      - alert: TPUConfigBad
        expr: tpuprobe_config_ok == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "tpuprobe on {{ $labels.instance }} refuses its new config, and keeps the last good one"
          runbook_url: *runbook

      # node_exporter goes on serving the last file, however old it is.
      - alert: TPUProbeStale
        expr: time() - tpuprobe_last_run_timestamp_seconds > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "tpuprobe has not finished a run on {{ $labels.instance }} for 15 minutes"
          runbook_url: *runbook

      # Any target that answers, and had our metrics, counts, whatever its job is called.
      - alert: TPUProbeMissing
        expr: |
          up == 1
            and on (job, instance) last_over_time(tpuprobe_last_run_timestamp_seconds[1d])
            unless on (job, instance) tpuprobe_last_run_timestamp_seconds
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has stopped reporting TPU health"
          runbook_url: *runbook
