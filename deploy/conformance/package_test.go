package conformance

import (
	"debug/elf"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// works checks an installed program's version, and its verdicts from outside the checkout.
func works(t *testing.T, version string, program ...string) {
	t.Helper()
	h := startHost(t, "v6e-4")
	// An emulated program is slow, and cannot load this machine's libraries.
	tpuprobe := func(args ...string) *exec.Cmd {
		return command(h.env, slices.Concat(program, args, []string{"--libtpu-mode=off", "--timeout=1m"})...)
	}
	first, _, _ := strings.Cut(succeed(t, tpuprobe("--version")), "\n")
	if want := "- tpuprobe version: " + version; first != want {
		t.Errorf("--version starts %q, want %q", first, want)
	}
	// Nor can it always ask for metrics in the time that a live endpoint gets.
	contains(t, succeed(t, tpuprobe("check", "--skip=metrics-endpoint", "-o", "line")), "ok: v6e-4 passed cron")
	h.loseNode(t)
	if r := run(t, tpuprobe("check", "-o", "line")); r.code != 1 || !strings.HasPrefix(r.stdout, "device-nodes: ") {
		t.Errorf("on a broken host: %v", r)
	}
}

// loadsLibtpu checks that the way a binary was linked has left it able to dlopen.
func loadsLibtpu(t *testing.T, binary string) {
	t.Helper()
	report := succeed(t, command(startHost(t, "v6e-4").env, binary, "check", "--profile", "preflight", "--verbose"))
	if !regexp.MustCompile(`(?m)^PASS +libtpu-loads `).MatchString(report) {
		t.Errorf("libtpu did not load:\n%s", report)
	}
}

// files returns the names, without folders, of all the files under dir.
func files(t *testing.T, dir string) []string {
	t.Helper()
	var names []string
	check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, entry.Name())
		}
		return err
	}))
	slices.Sort(names)
	return names
}

// complete checks that a folder has all that a package promises, for use at prefix.
func complete(t *testing.T, folder, prefix string) {
	t.Helper()
	contains(t, read(t, folder+"/share/tpuprobe/slurm/tpuprobe.conf"),
		"Program="+prefix+"/share/tpuprobe/slurm/healthcheck\n", "Prolog="+prefix+"/share/tpuprobe/slurm/prolog\n")
	for _, pattern := range []string{
		"bin/tpuprobe", "share/man/man1/tpuprobe.1.gz", "share/bash-completion/completions/tpuprobe",
		"share/zsh/*/_tpuprobe", "share/fish/vendor_completions.d/tpuprobe.fish", "share/[dl]*/tpuprobe/[Lc]*",
		"lib/systemd/system/tpuprobe-check.timer", "share/tpuprobe/slurm/healthcheck",
	} {
		if read(t, glob(t, filepath.Join(folder, pattern), 1)[0]) == "" {
			t.Errorf("%s is empty", pattern)
		}
	}
}

func TestDist(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"rpm", "qemu-aarch64", "qemu-x86_64"}, func() {
		sums := exec.Command("sha256sum", "--strict", "--check", "SHA256SUMS")
		sums.Dir = *dist
		if got := succeed(t, sums); strings.Count(got, ": OK\n") != 10 {
			t.Errorf("want ten checksums, got:\n%s", got)
		}
		version := strings.TrimSpace(must(t, "../package/version", *release))

		for _, arch := range []struct {
			name, rpm string
			machine   elf.Machine
		}{{"amd64", "x86_64", elf.EM_X86_64}, {"arm64", "aarch64", elf.EM_AARCH64}} {
			t.Run(arch.name, func(t *testing.T) {
				deb, rpm := artifact(t, arch.name, "deb"), artifact(t, arch.name, "rpm")
				contains(t, must(t, "dpkg-deb", "--field", deb), "Version: "+version+"\n", "Architecture: "+arch.name, "Depends: libc6")
				contains(t, must(t, "rpm", "-qp", "--qf", "%{VERSION} %{ARCH} [%{REQUIRENAME} ]", rpm), version+" "+arch.rpm, " glibc ")

				fromTar, fromDeb, fromRPM := t.TempDir(), t.TempDir(), t.TempDir()
				must(t, "tar", "-xf", artifact(t, arch.name, "tar.gz"), "--strip-components=1", "-C", fromTar)
				must(t, "dpkg-deb", "--extract", deb, fromDeb)
				must(t, "rpm", "--install", "--root", fromRPM, "--dbpath", "/db", "--nodeps", "--ignorearch", rpm)
				for folder, prefix := range map[string]string{fromTar: "/usr/local", fromDeb + "/usr": "/usr", fromRPM + "/usr": "/usr"} {
					complete(t, folder, prefix)
					if got, want := files(t, folder), files(t, fromTar); len(got) != len(want) {
						t.Errorf("%s has %q, and the tarball %q", folder, got, want)
					}
					binary, err := elf.Open(folder + "/bin/tpuprobe")
					check(t, err)
					t.Cleanup(func() { check(t, binary.Close()) })
					if binary.Machine != arch.machine {
						t.Errorf("%s has a binary for %v", folder, binary.Machine)
					}
					symbols, err := binary.ImportedSymbols()
					check(t, err)
					for _, s := range symbols {
						if s.Version != "" {
							t.Errorf("%s needs %s, and may not run on an older glibc", s.Name, s.Version)
						}
					}
					if arch.name == runtime.GOARCH {
						works(t, *release, folder+"/bin/tpuprobe")
						loadsLibtpu(t, folder+"/bin/tpuprobe")
					} else {
						works(t, *release, "qemu-"+arch.rpm, "-L", "/usr/"+arch.rpm+"-linux-gnu", folder+"/bin/tpuprobe")
					}
				}
			})
		}
	})
}

func TestVersionsSortInOrderOfRelease(t *testing.T) {
	var previous string
	for _, described := range []string{"0.0.0-gabc1234", "abc1234-dirty", "v0.1.0-rc.1", "v0.1.0-rc.1-2-gabc1234", "v0.1.0-rc.2",
		"v0.1.0", "v0.1.0-9-gfff1234", "v0.1.0-10-gabc1234-dirty", "v0.1.1"} {
		version := strings.TrimSpace(must(t, "../package/version", described))
		must(t, "dpkg", "--validate-version", version)
		must(t, "dpkg", "--compare-versions", previous, "lt", version)
		previous = version
	}
}

func TestDpkg(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"man"}, func() {
		works(t, *release, "/usr/bin/tpuprobe")
		if r := run(t, command(nil, "man", "--warnings", "tpuprobe")); r.code != 0 || r.stderr != "" || !strings.Contains(r.stdout, "preflight") {
			t.Errorf("man: %v", r)
		}

		installed := strings.Fields(must(t, "dpkg", "--listfiles", "tpuprobe"))
		must(t, "dpkg", "--no-triggers", "--remove", "tpuprobe")
		for _, path := range installed {
			if _, err := os.Lstat(path); err == nil && strings.Contains(path, "tpuprobe") {
				t.Errorf("%s is left behind", path)
			}
		}
	})
}
