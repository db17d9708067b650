# Lets the detector read the health of the links between chips, which only libtpu's SDK tells.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: detector.yaml
configMapGenerator:
  # It checks once a minute, as each check loads libtpu.
  - name: tpuprobe-monitor
    behavior: merge
    files: [tpuprobe-monitor.json]
