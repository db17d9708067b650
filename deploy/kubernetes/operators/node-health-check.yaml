# For the Node Health Check Operator, v0.10.0 or later, with Self Node Remediation: reboots a node whose
# condition TPUUnhealthy is True, which ends its pods, and keeps new ones off it until that clears.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: tpu-healthy
spec:
  selector:
    matchExpressions:
      - {key: cloud.google.com/gke-tpu-accelerator, operator: Exists}
  unhealthyConditions:
    - {type: TPUUnhealthy, status: "True", duration: 2m}
  # The breaker: while more are unhealthy, it touches no further node. Below 20 nodes, set it to 2.
  maxUnhealthy: 10%
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    namespace: operators # where Self Node Remediation is installed
