apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tpuprobe-detector
  namespace: tpuprobe
spec:
  template:
    spec:
      # The SDK is not read while chips change hands, and only the holders show that.
      hostPID: true
      initContainers:
        - name: libtpu
          # Set this to an image of yours that has libtpu, and the path to where it is.
          image: registry.example.com/workload
          command: [install, -m, "644", /usr/local/lib/python3.12/site-packages/libtpu/libtpu.so, /opt/tpuprobe/libtpu.so]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: bin, mountPath: /opt/tpuprobe}
      containers:
        - name: detector
          env:
            - {name: TPUPROBE_PROFILE, value: cron}
            - {name: TPUPROBE_LIBTPU, value: /opt/tpuprobe/libtpu.so}
            - {name: TPUPROBE_TIMEOUT, value: 20s}
            # This pod sees neither the node's /tmp nor the kernel's log.
            - {name: TPUPROBE_SKIP, value: "disk-space,runtime-log,control-agent"}
          resources:
            limits: {memory: 2Gi} # for libtpu
          securityContext:
            capabilities:
              add: [DAC_READ_SEARCH, SYS_PTRACE]
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {mountPath: /host/proc/sys/kernel, $patch: delete}
            - {name: proc, mountPath: /host/proc, readOnly: true, recursiveReadOnly: IfPossible}
      volumes:
        - {name: kernel, $patch: delete}
        - {name: proc, hostPath: {path: /proc, type: Directory}}
