# The trial: the detector judges as ever, and logs "would have drained". It sets no
# condition, and has no right to. Its own counts are at 127.0.0.1:8443/metrics on the node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: tpuprobe-detector}
      $patch: delete
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: tpuprobe-detector, namespace: tpuprobe}
      spec:
        template:
          spec:
            containers:
              - name: detector
                args:
                  - --config.custom-plugin-monitor=/config/tpuprobe-monitor.json
                  - --enable-k8s-exporter=false
                  - --prometheus-address=127.0.0.1
                  - --prometheus-port=8443
                env:
                  - {name: DRY_RUN, value: "yes"}
