package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	manifests = "../kubernetes"
	nodeIP    = "127.0.0.3"
	gkeNode   = "gke-tpu-1a2b3c4d-x7k2"
)

// A pod runs the containers of a shipped manifest as plain processes, with the
// manifest's commands, mounts, user and capabilities. Images, cgroups, seccomp
// and AppArmor need a container runtime, and are not applied.
type pod struct {
	corev1.PodSpec
	env     []string
	volumes map[string]string // the folder behind each volume
}

// kustomized returns the objects of one kind that kubectl apply -k would create.
func kustomized[T any](t *testing.T, folder, kind string) []T {
	t.Helper()
	var objects []T
	for doc := range strings.SplitSeq(must(t, "kubectl", "kustomize", folder), "\n---\n") {
		var meta metav1.TypeMeta
		check(t, yaml.Unmarshal([]byte(doc), &meta))
		if meta.Kind == kind {
			var object T
			check(t, yaml.UnmarshalStrict([]byte(doc), &object))
			objects = append(objects, object)
		}
	}
	return objects
}

// daemonSetPod returns the pod of a DaemonSet, on h.
func daemonSetPod(t *testing.T, name string, h host) pod {
	t.Helper()
	return daemonSetPodIn(t, manifests, name, h)
}

// daemonSetPodIn is daemonSetPod for the kustomization in a folder.
func daemonSetPodIn(t *testing.T, folder, name string, h host) pod {
	t.Helper()
	sets := kustomized[appsv1.DaemonSet](t, folder, "DaemonSet")
	i := slices.IndexFunc(sets, func(s appsv1.DaemonSet) bool { return s.Name == name })
	if i < 0 {
		t.Fatalf("no DaemonSet %s", name)
	}
	// The manifest alone has to say where the host's files are.
	h.env = slices.DeleteFunc(h.with(), func(e string) bool { return strings.HasPrefix(e, "TPUPROBE_ROOT=") })
	return newPod(t, folder, sets[i].Spec.Template.Spec, h)
}

func newPod(t *testing.T, folder string, spec corev1.PodSpec, h host) pod {
	t.Helper()
	p := pod{spec, h.env, map[string]string{}}
	p.NodeName = gkeNode
	for _, v := range spec.Volumes {
		if v.HostPath != nil {
			p.volumes[v.Name] = filepath.Join(h.root, v.HostPath.Path)
			if *v.HostPath.Type == corev1.HostPathDirectoryOrCreate {
				check(t, os.MkdirAll(p.volumes[v.Name], 0o755))
			}
			continue
		}
		dir := t.TempDir()
		check(t, os.Chmod(dir, 0o777)) // as the kubelet does
		p.volumes[v.Name] = dir
		if v.ConfigMap == nil || v.ConfigMap.Optional != nil && *v.ConfigMap.Optional {
			continue
		}
		for _, m := range kustomized[corev1.ConfigMap](t, folder, "ConfigMap") {
			if m.Name == v.ConfigMap.Name {
				project(t, dir, m.Data)
			}
		}
	}
	return p
}

// project fills a ConfigMap's volume as the kubelet does: each file is behind two links.
func project(t *testing.T, dir string, data map[string]string) {
	t.Helper()
	check(t, os.Symlink("..revision", filepath.Join(dir, "..data")))
	for name, content := range data {
		write(t, filepath.Join(dir, "..revision", name), content)
		check(t, os.Symlink("..data/"+name, filepath.Join(dir, name)))
	}
}

// mount mounts the container's volumes until unmount is called or the test ends.
func (p pod) mount(t *testing.T, c corev1.Container) (unmount func()) {
	t.Helper()
	var mounted []string
	unmount = func() {
		for _, path := range mounted {
			check(t, syscall.Unmount(path, syscall.MNT_DETACH))
		}
		mounted = nil
	}
	t.Cleanup(unmount)
	for _, m := range c.VolumeMounts {
		check(t, os.MkdirAll(m.MountPath, 0o755))
		check(t, syscall.Mount(p.volumes[m.Name], m.MountPath, "", syscall.MS_BIND, ""))
		mounted = append(mounted, m.MountPath)
		if m.ReadOnly {
			check(t, syscall.Mount("", m.MountPath, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
		}
	}
	return unmount
}

// command returns argv, or else the container's own command, to be run in c.
func (p pod) command(c corev1.Container, argv ...string) *exec.Cmd {
	if len(argv) == 0 {
		argv = slices.Concat(c.Command, c.Args)
	}
	env := slices.Clone(p.env)
	for _, v := range c.Env {
		if v.ValueFrom != nil {
			v.Value = map[string]string{"spec.nodeName": p.NodeName, "status.hostIP": nodeIP}[v.ValueFrom.FieldRef.FieldPath]
		}
		env = append(env, v.Name+"="+v.Value)
	}
	if s := c.SecurityContext; s != nil && s.RunAsUser != nil {
		var capabilities []string
		for _, capability := range s.Capabilities.Add {
			capabilities = append(capabilities, string(capability))
		}
		argv = confined(*s.RunAsUser, capabilities, argv...)
	}
	return command(env, argv...)
}

// initialize runs the init containers in order, up to the first that fails.
func (p pod) initialize(t *testing.T) (last result) {
	t.Helper()
	for _, c := range p.InitContainers {
		unmount := p.mount(t, c)
		last = run(t, p.command(c))
		unmount()
		if last.code != 0 {
			break
		}
	}
	return last
}

// confined returns argv as run by a user who can have only these capabilities.
func confined(uid int64, capabilities []string, argv ...string) []string {
	set := "-all"
	for _, c := range capabilities {
		set += ",+" + strings.TrimPrefix(strings.ToLower(c), "cap_")
	}
	id := fmt.Sprint(uid)
	return append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--no-new-privs",
		"--inh-caps=-all", "--bounding-set=" + set, "--"}, argv...)
}
