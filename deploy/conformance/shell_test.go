package conformance

import (
	"os/exec"
	"testing"
)

func TestShellcheck(t *testing.T) {
	parallel(t)
	must(t, "shellcheck", "--external-sources", "sandbox", "../../.ci/callers",
		"../slurm/common.sh", "../slurm/healthcheck", "../slurm/prolog", "../kubernetes/detect.sh",
		"../recipes/slurm.sbatch", "../recipes/xpk.sh",
		"../package/dist", "../package/tree", "../package/version")
}

// zsh completes only in its line editor, so this types at one on a terminal.
// The line after the tabs prints what they left in the editor.
const zshTyping = `
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'autoload -U compinit; compinit -u -D; print READ""Y'
zpty -r shell seen '*READY*'
zpty -w shell "$1"$'\t\C-aprint TYPE""D \C-e EN""D'
zpty -r shell seen '*TYPED *END*'
print -r -- "${seen##*TYPED }"
zpty -d shell
`

// bash has no other way to ask for completions than to call the function.
const bashCalling = `
. /usr/share/bash-completion/completions/tpuprobe
read -ra COMP_WORDS <<<"$1"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
[[ $(complete -p tpuprobe) =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}"
echo "${COMPREPLY[@]}"
`

func TestCompletions(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"bash", "zsh", "fish"}, func() {
		env := []string{"HOME=" + t.TempDir(), "TERM=vt100"}
		for _, tt := range []struct{ typed, want string }{
			{"tpuprobe topo", "topology"},
			{"tpuprobe serve --grpc", "--grpc-listen"},
			{"tpuprobe check --profile pre", "preflight"},
			{"tpuprobe rules hbm", "hbm-pressure"},
		} {
			for shell, cmd := range map[string]*exec.Cmd{
				"bash": command(env, "bash", "-c", bashCalling, "bash", tt.typed),
				"zsh":  command(env, "timeout", "1m", "zsh", "-c", zshTyping, "zsh", tt.typed),
				"fish": command(env, "fish", "-c", "complete --do-complete $argv[1]", tt.typed),
			} {
				t.Run(shell+" "+tt.typed, func(t *testing.T) { contains(t, succeed(t, cmd), tt.want) })
			}
		}
	})
}
