# Serves each TPU node's health and metrics. It requests no TPU, so it takes
# none from a job, and its device cgroup does not let it open one.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tpuprobe
  namespace: tpuprobe
  labels:
    app.kubernetes.io/name: tpuprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tpuprobe
  updateStrategy:
    rollingUpdate:
      # A pod on a broken node is never ready. With the default of 1, one such
      # node would stall every rollout.
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tpuprobe
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8441"
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: cloud.google.com/gke-tpu-accelerator
                    operator: Exists
      # Node pools have taints of their own, such as flex-start's, and a node that
      # this pod cannot reach is never checked.
      tolerations:
        - operator: Exists
      priorityClassName: tpuprobe
      automountServiceAccountToken: false
      enableServiceLinks: false
      # To find the processes that hold the chips, and from them the job's address.
      hostPID: true
      containers:
        - name: tpuprobe
          image: tpuprobe
          command: [/usr/bin/tpuprobe]
          # The kubelet's probes come to the pod's address, not to loopback.
          args: [serve, --root=/host, --state=/host/var/lib/tpuprobe, --metadata, "--listen=:8441", "--grpc-listen=:8442"]
          env:
            # Silences and alerts go by the node's name, and not the pod's.
            - name: TPUPROBE_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # GKE's TPU device plugin has the TensorCore use, which otherwise takes libtpu.
            - name: TPUPROBE_DEVICE_PLUGIN
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          ports:
            - {name: http, containerPort: 8441}
            - {name: grpc, containerPort: 8442}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            # Kubernetes gives added capabilities to uid 0 only.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # To list another user's /proc/PID/fd, and to read the links in it.
              add: [DAC_READ_SEARCH, SYS_PTRACE]
            seccompProfile: {type: RuntimeDefault}
            # The runtime's profile hides the descriptors of every process
            # outside that profile, such as a privileged job's.
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            # readOnly alone leaves the mounts below, such as /sys/fs/cgroup, writable.
            - {name: sys, mountPath: /host/sys, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: dev, mountPath: /host/dev, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: proc, mountPath: /host/proc, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: tmp, mountPath: /host/tmp, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: config, mountPath: /host/etc/tpuprobe, readOnly: true}
            - {name: state, mountPath: /host/var/lib/tpuprobe}
      volumes:
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: proc, hostPath: {path: /proc, type: Directory}}
        - {name: tmp, hostPath: {path: /tmp, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/tpuprobe, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: tpuprobe-config, optional: true}}
