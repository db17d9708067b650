# A job on a v6e-16 that is restarted for a bad host, an eviction or a hang, and not
# for a bad program. Set the images, the command and the slice's shape, then:
#   kubectl apply -f jobset.yaml
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
spec:
  failurePolicy:
    maxRestarts: 10 # the bound; evictions count too
    rules:
      - action: FailJobSet
        onJobFailureReasons: [PodFailurePolicy]
  replicatedJobs:
    - name: slice
      replicas: 1
      template:
        spec:
          parallelism: 4 # the slice's hosts
          completions: 4
          backoffLimit: 0 # one failed pod fails the Job, and JobSet then restarts all hosts
          podFailurePolicy:
            rules:
              # The first rule that fits counts, and an evicted or lost pod can have any code.
              - action: Count
                onPodConditions: [{type: DisruptionTarget, status: "True"}]
              - action: FailJob
                onExitCodes: {containerName: train, operator: NotIn, values: [42]}
          template:
            spec:
              restartPolicy: Never # a pod failure policy needs it, and JobSet's default is OnFailure
              terminationGracePeriodSeconds: 120 # for the job's last save
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
                cloud.google.com/gke-tpu-topology: 4x4
              initContainers:
                - name: install
                  image: registry.example.com/tpuprobe
                  command: [cp, /usr/bin/tpuprobe, /opt/tpuprobe/tpuprobe]
                  volumeMounts:
                    - {name: tpuprobe, mountPath: /opt/tpuprobe}
              containers:
                - name: train
                  image: registry.example.com/workload
                  # Without --retry-term, an evicted job that saves and exits 0 would count as complete.
                  command: [/opt/tpuprobe/tpuprobe, run, --retry-code=42, --retry-term, --hang-after=30m, --wait=2m, --]
                  args: [python3, train.py]
                  terminationMessagePolicy: FallbackToLogsOnError # kubectl describe then shows the cause
                  resources:
                    limits: {google.com/tpu: 4}
                  securityContext:
                    capabilities:
                      add: [IPC_LOCK] # libtpu locks more memory than a container's default limit
                  volumeMounts:
                    - {name: tpuprobe, mountPath: /opt/tpuprobe, readOnly: true}
              volumes:
                - {name: tpuprobe, emptyDir: {}}
