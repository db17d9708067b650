package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const apiServerCA = "/run/kubernetes/apiserver.crt"

// startAPIServer starts etcd and kube-apiserver, and points kubectl at them.
func startAPIServer(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	key, tokens := filepath.Join(dir, "key"), filepath.Join(dir, "tokens")
	must(t, "openssl", "genrsa", "-out", key, "2048")
	write(t, tokens, "test-token,admin,admin,system:masters\n")
	daemon(t, command(nil, "etcd", "--data-dir", filepath.Join(dir, "etcd")))
	daemon(t, command(nil, "kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379", "--cert-dir="+filepath.Dir(apiServerCA),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=127.1.0.0/24", "--authorization-mode=RBAC", "--token-auth-file="+tokens,
		"--service-account-issuer=https://localhost", "--service-account-key-file="+key, "--service-account-signing-key-file="+key))
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	write(t, os.Getenv("KUBECONFIG"), `
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: `+apiServerCA+`}}]
users: [{name: admin, user: {token: test-token}}]
`)
	await(t, func() string { return run(t, exec.Command("kubectl", "get", "--raw=/readyz?verbose")).String() }, "readyz check passed")
}

func apply(t *testing.T, manifest string) result {
	t.Helper()
	cmd := exec.Command("kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-f", "-")
	cmd.Stdin = strings.NewReader(manifest)
	return run(t, cmd)
}

// buildDetector returns the path of node-problem-detector itself, with only the
// monitor that we use. It is kept in the build cache, which the sandbox shares.
func buildDetector(t *testing.T) string {
	t.Helper()
	cmd := exec.Command("go", "tool", "-n", "nodeproblemdetector")
	const tags = " -tags=grpcnotrace,disable_stackdriver_exporter,disable_system_log_monitor,disable_system_stats_monitor"
	cmd.Env = append(os.Environ(), "GOFLAGS="+goEnv(t, "GOFLAGS")+tags) // other flags would compile all of Kubernetes again
	return strings.TrimSpace(succeed(t, cmd))
}

func TestAPIServer(t *testing.T) {
	parallel(t)
	detector := buildDetector(t) // first outside the sandbox, where modules can be fetched
	sandboxed(t, []string{"kube-apiserver", "etcd", "kubectl", "openssl"}, func() {
		startAPIServer(t)

		t.Run("accepts every manifest", func(t *testing.T) {
			must(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-k", "../kubernetes")
			// The controller manager would have made this.
			must(t, "kubectl", "create", "serviceaccount", "default")
			paths, err := filepath.Glob("../kubernetes/*.yaml")
			check(t, err)
			for _, path := range paths {
				name := filepath.Base(path)
				if name == "kustomization.yaml" || strings.Contains(read(t, "../kubernetes/kustomization.yaml"), "- "+name) {
					continue
				}
				if r := apply(t, read(t, path)); r.code != 0 {
					t.Errorf("%s: %v", name, r)
				}
			}
			contains(t, must(t, "kubectl", "get", "daemonsets,pods", "-A", "-o", "name"),
				"daemonset.apps/tpuprobe\n", "daemonset.apps/tpuprobe-detector\n", "pod/tpu-workload\n")
		})

		t.Run("the probes run on any node, and preempt nothing", func(t *testing.T) {
			got := must(t, "kubectl", "get", "daemonsets", "-n", "tpuprobe", "-o",
				`jsonpath={range .items[*].spec.template.spec}{.priorityClassName}{.tolerations};{end}`)
			if want := strings.Repeat(`tpuprobe[{"operator":"Exists"}];`, 2); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			contains(t, must(t, "kubectl", "get", "priorityclass", "tpuprobe", "-o", "jsonpath={.preemptionPolicy}"), "Never")
		})

		t.Run("accepts the variants", func(t *testing.T) {
			must(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "--dry-run=server", "-k", withComponent(t, "links"))
			// The restricted standard forbids host paths, host pids and added capabilities, as Autopilot does.
			must(t, "kubectl", "create", "namespace", "restricted")
			must(t, "kubectl", "label", "namespace", "restricted", "pod-security.kubernetes.io/warn=restricted")
			moved := strings.NewReplacer("namespace: tpuprobe", "namespace: restricted", "enforce: restricted", "enforce: privileged")
			if r := apply(t, moved.Replace(must(t, "kubectl", "kustomize", manifests+"/autopilot"))); r.code != 0 {
				t.Error(r)
			}
			contains(t, apply(t, moved.Replace(read(t, manifests+"/daemonset.yaml"))).stderr, "would violate PodSecurity")
		})

		t.Run("would not accept a misspelt one", func(t *testing.T) {
			r := apply(t, strings.Replace(read(t, "../kubernetes/daemonset.yaml"), "hostPID:", "hostPid:", 1))
			contains(t, r.stderr, "unknown field", "hostPid")
		})

		t.Run("only monitoring may reach serve", func(t *testing.T) {
			policy := must(t, "kubectl", "get", "networkpolicy", "-n", "tpuprobe", "tpuprobe", "-o",
				"jsonpath={.spec.podSelector.matchLabels}{.spec.policyTypes}{.spec.ingress[*].from[*].*.matchExpressions[*].values}")
			labels := must(t, "kubectl", "get", "daemonset", "-n", "tpuprobe", "tpuprobe", "-o", "jsonpath={.spec.template.metadata.labels}")
			contains(t, policy, labels+`["Ingress"]["tpuprobe","monitoring",`)
			contains(t, must(t, "kubectl", "kustomize", manifests+"/autopilot"), "kind: NetworkPolicy")
		})

		t.Run("the breaker refuses a taint once a tenth of the nodes have it", testTaintBreaker)

		if r := apply(t, "apiVersion: v1\nkind: Node\nmetadata: {name: "+gkeNode+"}"); r.code != 0 {
			t.Fatal(r)
		}
		must(t, "install", detector, "/node-problem-detector")
		conditions := func() string {
			return must(t, "kubectl", "get", "node", gkeNode, "-o", "jsonpath={.status.conditions}")
		}
		h := startHost(t, "v6e-4")
		restore := h.loseNode(t)

		t.Run("in a trial the detector logs and counts, and sets nothing", func(t *testing.T) {
			folder := withComponent(t, "trial")
			must(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "--dry-run=server", "-k", folder)
			lacks(t, must(t, "kubectl", "kustomize", folder), "ClusterRoleBinding")
			cmd := runDetector(t, daemonSetPodIn(t, folder, "tpuprobe-detector", h))
			await(t, fetch("http://127.0.0.1:8443/metrics"), `problem_counter{reason="TPUCheckFailed"} 1`)
			contains(t, read(t, cmd.Stderr.(*os.File).Name()), "would have drained: device-nodes: ")
			lacks(t, conditions(), "TPU")
		})

		t.Run("the detector sets and clears the node's condition", func(t *testing.T) {
			p := daemonSetPod(t, "tpuprobe-detector", h)
			project(t, p.volumes["config"], map[string]string{"config.yaml": noProbation})
			runDetector(t, p)
			await(t, conditions, `"reason":"TPUCheckFailed","status":"True","type":"TPUUnhealthy"`, `"message":"device-nodes: `, "; ends ")
			restore()
			await(t, conditions, `"status":"False","type":"TPUUnhealthy"`)
		})
	})
}

// runDetector starts node-problem-detector as the pod would, with its service account.
func runDetector(t *testing.T, p pod) *exec.Cmd {
	t.Helper()
	p.env = append(p.env, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=6443", "DETECT_IN_A_ROW=1")
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	write(t, account+"ca.crt", read(t, apiServerCA))
	write(t, account+"token", strings.TrimSpace(must(t, "kubectl", "create", "token", "-n", "tpuprobe", p.ServiceAccountName)))
	cmd := startDetector(t, p).command(p.Containers[0])
	daemon(t, cmd)
	return cmd
}

// The Node Readiness Controller does not run here. This is its kind, with no schema.
const readinessRuleKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinessrules.readiness.node.x-k8s.io
spec:
  group: readiness.node.x-k8s.io
  scope: Cluster
  names: {kind: NodeReadinessRule, plural: nodereadinessrules}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// testTaintBreaker plays the controller: it taints a node, and writes the rule's status.
func testTaintBreaker(t *testing.T) {
	if r := apply(t, readinessRuleKind+"---\n{apiVersion: v1, kind: Node, metadata: {name: next}}"); r.code != 0 {
		t.Fatal(r)
	}
	rule := read(t, manifests+"/operators/node-readiness-rule.yaml")
	await(t, func() string { return apply(t, rule).String() }, "exit 0")
	taint := func(args ...string) func() string {
		return func() string {
			return run(t, exec.Command("kubectl", append([]string{"taint", "node", "next"}, args...)...)).String()
		}
	}
	const ours = "readiness.k8s.io/tpu-unhealthy:NoSchedule"
	contains(t, taint(ours)(), "exit 0")
	contains(t, taint(ours+"-")(), "exit 0")
	for _, tt := range []struct {
		held, nodes int
		want        string
	}{{2, 8, "BREAKER: tpuprobe already holds 2 nodes"}, {1, 8, "exit 0"}, {6, 64, "holds 6 nodes"}, {5, 64, "exit 0"}} {
		list := strings.Repeat(`,{"taintStatus":"Present"}`, tt.held) + strings.Repeat(`,{"taintStatus":"Absent"}`, tt.nodes-tt.held)
		must(t, "kubectl", "patch", "nodereadinessrule", "tpu-healthy", "--type=merge", "-p", `{"status":{"nodeEvaluations":[`+list[1:]+`]}}`)
		await(t, taint(ours, "--dry-run=server"), tt.want)
		contains(t, taint("other:NoSchedule", "--dry-run=server")(), "exit 0")
	}
}
