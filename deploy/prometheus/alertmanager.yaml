# Makes one cause page once. Give the receivers your own settings, or
# copy the routes and the inhibit rules into the config that you have.
route:
  receiver: tpu-warnings
  routes:
    - matchers: ['alertname=~"TPU.+"']
      receiver: tpu-warnings
      group_by: [alertname, code]
      group_wait: 1m
      group_interval: 15m
      repeat_interval: 12h
      routes:
        - matchers: ['severity="critical"']
          receiver: tpu-pages
        # A job has seconds to save.
        - matchers: ['alertname="TPUSliceEnding"']
          group_by: [alertname, slice]
          group_wait: 0s

inhibit_rules:
  - source_matchers: ['alertname="TPUFleetFault"']
    target_matchers: ['alertname="TPUSliceFault"']
    equal: [code]
  # Whoever is paged for a slice sees its other findings on the host.
  - source_matchers: ['alertname=~"TPUSliceFault|TPUHostVanished"']
    target_matchers: ['alertname=~"TPURuleWarning|TPUChipsLost|TPUHealthUnknown"']
    equal: [slice]

receivers:
  - name: tpu-pages
  - name: tpu-warnings
