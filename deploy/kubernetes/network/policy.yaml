# The ports have no authentication, so only the namespaces below may reach them.
# The kubelet's probes come from the pod's own node, which no policy shuts out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tpuprobe
  namespace: tpuprobe
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tpuprobe
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                # Add the one that your Prometheus runs in. The last two are Google's managed collection.
                values: [tpuprobe, monitoring, gmp-system, gke-gmp-system]
