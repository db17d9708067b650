apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tpuprobe
resources:
  - daemonset.yaml
  - ../network
images:
  # Point this at the image that you built from the Dockerfile.
  - name: tpuprobe
    newName: registry.example.com/tpuprobe
    newTag: latest
