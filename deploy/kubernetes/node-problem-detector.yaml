# Sets the node conditions TPUUnhealthy and TPUProbeFailing. It runs only
# tpuprobe-monitor.json, so it can sit beside a detector that the cluster already has.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tpuprobe-detector
  namespace: tpuprobe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tpuprobe-detector
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:node-problem-detector # built into Kubernetes
subjects:
  - kind: ServiceAccount
    name: tpuprobe-detector
    namespace: tpuprobe
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tpuprobe-detector
  namespace: tpuprobe
  labels:
    app.kubernetes.io/name: tpuprobe-detector
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tpuprobe-detector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tpuprobe-detector
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: cloud.google.com/gke-tpu-accelerator
                    operator: Exists
      # It must run on any tainted node, or nothing would set or clear the conditions.
      tolerations:
        - operator: Exists
      priorityClassName: tpuprobe
      serviceAccountName: tpuprobe-detector
      enableServiceLinks: false
      # Only from the node's network does the metadata server tell how many chips this node's pool
      # has: Workload Identity hides that from other pods. The detector listens on no port.
      hostNetwork: true
      initContainers:
        - name: install
          image: tpuprobe
          command: [cp, /usr/bin/tpuprobe, /opt/tpuprobe/tpuprobe]
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: bin, mountPath: /opt/tpuprobe}
      containers:
        - name: detector
          image: registry.k8s.io/node-problem-detector/node-problem-detector:v1.36.0
          command: [/node-problem-detector]
          args:
            - --config.custom-plugin-monitor=/config/tpuprobe-monitor.json
            - --port=0
            - --prometheus-port=0
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # These stand for --node-name, --state and --metadata.
            - name: TPUPROBE_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: TPUPROBE_STATE, value: /host/var/lib/tpuprobe}
            - {name: TPUPROBE_METADATA, value: "true"}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Root owns the state folder, and may read the machine's id. It has no capability.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: bin, mountPath: /opt/tpuprobe, readOnly: true}
            - {name: monitor, mountPath: /config, readOnly: true}
            # readOnly alone leaves the mounts below, such as /sys/fs/cgroup, writable.
            - {name: sys, mountPath: /host/sys, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: dev, mountPath: /host/dev, readOnly: true, recursiveReadOnly: IfPossible}
            # The boot's id tells that a fault has come back after a reboot.
            - {name: kernel, mountPath: /host/proc/sys/kernel, readOnly: true}
            - {name: config, mountPath: /host/etc/tpuprobe, readOnly: true}
            - {name: state, mountPath: /host/var/lib/tpuprobe}
            - {name: results, mountPath: /run/tpuprobe}
      volumes:
        - {name: bin, emptyDir: {}}
        - {name: monitor, configMap: {name: tpuprobe-monitor}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: kernel, hostPath: {path: /proc/sys/kernel, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/tpuprobe, type: DirectoryOrCreate}}
        # In memory, so that a full disk does not stop the count of results.
        - {name: results, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: config, configMap: {name: tpuprobe-config, optional: true}}
