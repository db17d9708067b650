package conformance

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// jobSetWebhook registers one of JobSet's two webhooks for JobSets.
const jobSetWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: jobset}
webhooks:
  - name: jobset.example.com
    clientConfig: {url: "https://127.0.0.1:9443/%s-jobset-x-k8s-io-v1alpha2-jobset", caBundle: %s}
    rules: [{apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
`

// startJobControllers starts Kubernetes' Job controller and JobSet's, beside the API server.
func startJobControllers(t *testing.T, jobSet string) {
	t.Helper()
	module := strings.TrimSpace(must(t, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/jobset"))
	must(t, "kubectl", "create", "-f", module+"/config/components/crd/bases")
	await(t, func() string { return run(t, exec.Command("kubectl", "get", "jobsets")).String() }, "exit 0")
	dir, config := t.TempDir(), os.Getenv("KUBECONFIG")
	must(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=jobset", "-addext", "subjectAltName=IP:127.0.0.1",
		"-keyout", dir+"/tls.key", "-out", dir+"/tls.crt")
	daemon(t, command([]string{"KUBECONFIG=" + config}, jobSet, dir))
	daemon(t, command(nil, "kube-controller-manager", "--kubeconfig="+config, "--leader-elect=false", "--secure-port=0",
		"--controllers=job-controller,garbage-collector-controller,serviceaccount-controller"))
	authority := base64.StdEncoding.EncodeToString([]byte(read(t, dir+"/tls.crt")))
	for kind, verb := range map[string]string{"Mutating": "mutate", "Validating": "validate"} {
		if r := apply(t, fmt.Sprintf(jobSetWebhook, kind, verb, authority)); r.code != 0 {
			t.Fatal(r)
		}
	}
	// The API server takes a moment to call a new webhook, and only that one gives a success policy.
	await(t, func() string {
		return run(t, exec.Command("kubectl", "create", "--dry-run=server", "-o", "yaml", "-f", checkout(t, "deploy/recipes/jobset.yaml"))).String()
	}, "successPolicy")
}

func TestJobSetRecipe(t *testing.T) {
	parallel(t)
	jobSet := checkout(t, "bin/jobset")
	if !*inside { // where no module can be fetched
		must(t, "go", "build", "-ldflags=-w", "-o", jobSet, "./jobset")
	}
	sandboxed(t, []string{jaxPython(t), "kube-apiserver", "kube-controller-manager", "etcd", "kubectl", "openssl"}, func() {
		startAPIServer(t)
		startJobControllers(t, jobSet)
		config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
		check(t, err)
		small := strings.NewReplacer("maxRestarts: 10", "maxRestarts: 1", "parallelism: 4", "parallelism: 2", "completions: 4", "completions: 2",
			"GracePeriodSeconds: 120", "GracePeriodSeconds: 15")
		inParallel(t, mishaps, func(t *testing.T, i int, m mishap) {
			name := fmt.Sprint("train", i)
			k := &standInKubelet{
				t: t, trial: m.setUp(t, i), jobSet: name, pods: typedcorev1.NewForConfigOrDie(config).Pods("default"),
				containers: map[types.UID]*runningContainer{},
			}
			if r := apply(t, strings.Replace(small.Replace(recipe(t, "jobset.yaml")), "name: train\n", "name: "+name+"\n", 1)); r.code != 0 {
				t.Fatal(r)
			}
			m.underJobSet(t, k)
		})
	})
}

func (m mishap) underJobSet(t *testing.T, k *standInKubelet) {
	t.Cleanup(func() {
		for _, c := range k.containers {
			_ = c.Process.Kill() // it has ended, unless the test failed
		}
		if t.Failed() {
			t.Log(must(t, "kubectl", "get", "jobset", k.jobSet, "-o", "jsonpath={.status}"))
		}
	})
	struck, state := m.strike == noStrike, ""
	awaitLong(t, "the JobSet's end", func() bool {
		pods := k.sync()
		if !struck && k.isRunning(t) {
			struck = true
			k.strike(m.strike, pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return workerOf(p) == "1" })])
		}
		if slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !hasEnded(p) }) {
			return false
		}
		state = must(t, "kubectl", "get", "jobset", k.jobSet, "-o", "jsonpath={.status.terminalState} after {.status.restarts}")
		return !strings.HasPrefix(state, " ")
	})
	m.judge(t, k.trial, strings.ToLower(state))
}

// A standInKubelet runs the main container of one JobSet's pods as a process, and reports as a kubelet does.
type standInKubelet struct {
	trial
	t          *testing.T
	jobSet     string
	pods       typedcorev1.PodInterface
	containers map[types.UID]*runningContainer
}

type runningContainer struct {
	*exec.Cmd
	ended    chan struct{}
	deadline time.Time // of its grace, once it has had SIGTERM
	lost     bool      // its node is gone, so nothing is reported
}

func workerOf(p corev1.Pod) string { return p.Annotations["batch.kubernetes.io/job-completion-index"] }

func hasEnded(p corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// sync takes each pod a step on, and returns them as they were. A write that loses a race is made again next time.
func (k *standInKubelet) sync() []corev1.Pod {
	ctx := k.t.Context()
	list, err := k.pods.List(ctx, metav1.ListOptions{LabelSelector: "jobset.sigs.k8s.io/jobset-name=" + k.jobSet})
	check(k.t, err)
	for _, p := range list.Items {
		c, deleted := k.containers[p.UID], p.DeletionTimestamp != nil
		switch {
		case deleted && (hasEnded(p) || c == nil):
			_ = k.pods.Delete(ctx, p.Name, *metav1.NewDeleteOptions(0))
		case hasEnded(p):
		case p.Spec.NodeName == "":
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Target: corev1.ObjectReference{Name: "node"}}
			_ = k.pods.Bind(ctx, binding, metav1.CreateOptions{})
		case c == nil:
			k.start(p)
		case c.lost && !deleted:
		default:
			k.follow(p, c)
		}
	}
	return list.Items
}

func (k *standInKubelet) start(p corev1.Pod) {
	env := append(slices.Clone(k.env), "JOB_COMPLETION_INDEX="+workerOf(p), "ATTEMPT="+p.Labels["jobset.sigs.k8s.io/restart-attempt"])
	c := &runningContainer{
		Cmd:   command(env, slices.Concat([]string{k.dir + "/tpuprobe"}, p.Spec.Containers[0].Command[1:], k.job)...),
		ended: make(chan struct{}),
	}
	output, err := os.OpenFile(k.dir+"/output", os.O_WRONLY|os.O_APPEND, 0)
	check(k.t, err)
	defer output.Close()
	c.Stdout, c.Stderr, c.SysProcAttr = output, output, &syscall.SysProcAttr{Setsid: true}
	check(k.t, c.Start())
	k.containers[p.UID] = c
	go func() {
		_ = c.Wait() // the state tells
		close(c.ended)
	}()
}

// follow reports a container's end, or ends that of a deleted pod.
func (k *standInKubelet) follow(p corev1.Pod, c *runningContainer) {
	select {
	case <-c.ended:
		code := c.ProcessState.ExitCode()
		if status := c.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			code = 128 + int(status.Signal())
		}
		if p.Status.Phase = corev1.PodFailed; code == 0 {
			p.Status.Phase = corev1.PodSucceeded
		}
		end := &corev1.ContainerStateTerminated{ExitCode: int32(code), FinishedAt: metav1.Now()}
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: p.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: end}}}
		_, _ = k.pods.UpdateStatus(k.t.Context(), &p, metav1.UpdateOptions{})
	default:
		switch {
		case p.DeletionTimestamp == nil:
		case c.deadline.IsZero():
			c.deadline = p.DeletionTimestamp.Time
			_ = c.Process.Signal(syscall.SIGTERM) // it may just have ended
		case time.Now().After(c.deadline):
			_ = c.Process.Kill()
		}
	}
}

func (k *standInKubelet) strike(how strike, p corev1.Pod) {
	switch how {
	case killChip:
		k.killChip(k.t)
	case vanish:
		k.containers[p.UID].lost = true
		k.vanish(k.t)
	case evict:
		check(k.t, k.pods.EvictV1(k.t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: p.Name, Namespace: p.Namespace}}))
	}
}
