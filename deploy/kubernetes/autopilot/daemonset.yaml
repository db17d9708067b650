# For GKE Autopilot, which admits no host path, host pid or added capability. The pod
# judges the chips and their driver from its own /sys, and sees no device node and no job.
apiVersion: v1
kind: Namespace
metadata:
  name: tpuprobe
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tpuprobe
  labels:
    app.kubernetes.io/name: tpuprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tpuprobe
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25% # a pod on a broken node is never ready
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tpuprobe
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: cloud.google.com/gke-tpu-accelerator
                    operator: Exists
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: tpuprobe
          image: tpuprobe
          command: [/usr/bin/tpuprobe]
          args: [serve, --profile=readiness, --skip=device-nodes, "--listen=:8441"]
          env:
            - name: TPUPROBE_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # GKE's TPU device plugin has the TensorCore use, which otherwise takes libtpu.
            - name: TPUPROBE_DEVICE_PLUGIN
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          ports:
            - {name: http, containerPort: 8441}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
