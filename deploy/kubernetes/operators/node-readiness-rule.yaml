# For the Node Readiness Controller: taints a node while its condition TPUUnhealthy is True.
# defaultStatus needs v0.4.0 or later.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: tpu-healthy
spec:
  enforcementMode: continuous
  nodeSelector:
    matchExpressions:
      - {key: cloud.google.com/gke-tpu-accelerator, operator: Exists}
  conditions:
    # Without defaultStatus, a node on which the detector has not run yet is tainted.
    - {type: TPUUnhealthy, requiredStatus: "False", defaultStatus: "False"}
  taint:
    key: readiness.k8s.io/tpu-unhealthy
    effect: NoSchedule
---
# The breaker, which that controller lacks: the API server refuses the taint once a tenth of the nodes
# have it (at least two). The controller lists those under failedNodes, and tries them again.
# The count is that of the rule's status, which lags: a burst can take a few nodes more, and
# nodes that are already unhealthy when the rule is first applied are all tainted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tpuprobe-breaker
spec:
  failurePolicy: Ignore # an error here must not keep anybody from updating a node
  paramKind: {apiVersion: readiness.node.x-k8s.io/v1alpha1, kind: NodeReadinessRule}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: adds-the-taint
      expression: >-
        object.spec.?taints.orValue([]).exists(t, t.key == 'readiness.k8s.io/tpu-unhealthy') &&
        !oldObject.spec.?taints.orValue([]).exists(t, t.key == 'readiness.k8s.io/tpu-unhealthy')
  variables:
    - name: nodes
      expression: params.?status.?nodeEvaluations.orValue([])
    - name: held
      expression: variables.nodes.filter(n, n.taintStatus == 'Present').size()
  validations:
    - expression: variables.held < 2 || variables.held < variables.nodes.size() / 10
      messageExpression: "'BREAKER: tpuprobe already holds ' + string(variables.held) + ' nodes'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tpuprobe-breaker
spec:
  policyName: tpuprobe-breaker
  paramRef: {name: tpu-healthy, parameterNotFoundAction: Allow}
  validationActions: [Deny]
