apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tpuprobe
resources:
  - namespace.yaml
  - priority-class.yaml
  - daemonset.yaml
  - node-problem-detector.yaml
  - network
components:
# To judge and log, but set no condition:
# - trial
# To let a dead link between chips reach the node's condition, once links/detector.yaml has your image:
# - links
configMapGenerator:
  - name: tpuprobe-monitor
    files: [tpuprobe-monitor.json, detect.sh]
images:
  # Point this at the image that you built from the Dockerfile.
  - name: tpuprobe
    newName: registry.example.com/tpuprobe
    newTag: latest
