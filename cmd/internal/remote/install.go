package remote

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// keptVersions is how many copies stay in a host's cache.
const keptVersions = 3

// bootstrap starts the agent on a host, and first asks for the binary if the host lacks it. Only our
// own constants and checksums go into it. It has no single quote, backslash or exclamation mark, which
// a login shell such as fish or csh would read its own way, and its lines are joined for the same reason.
//
// A copy runs only if its folder and itself belong to whoever runs it. The folder is entered
// before that test, so nobody can swap it after. Whoever owns / is root.
const bootstrap = `
say() { echo; echo "@MARK@ $*"; };
refuse() { say refused "$*"; exit; };
say here;
umask 077; was=$PWD; cache=${XDG_CACHE_HOME:-$HOME/.cache}/tpuprobe; file=tpuprobe-@SHORT@;
enter() { cd "$cache" 2>/dev/null && [ -O . ]; };
enter && [ -O $file ] && [ -s $file ] && ./$file @AGENT@ "$was" && exit;
if [ -n "@RELEASE@" ] && own=$(command -v tpuprobe); then
  if [ -O / ]; then [ -O "$own" ] && [ -O "${own%/*}" ]; fi && "$own" @AGENT@ "$was" @RELEASE@ 2>/dev/null && exit;
fi;
kind=$(uname -sm);
[ "$kind" = "@KIND@" ] || refuse "the host is $kind, and this tpuprobe is for @KIND@; install the same release there";
elsewhere="set XDG_CACHE_HOME there to another folder, or install the same release there";
why=$(mkdir -p "$cache" 2>&1) || refuse "$why; $elsewhere";
enter || refuse "$cache belongs to another user; $elsewhere";
new=$(chmod 700 . 2>&1 && mktemp .new.XXXXXX 2>&1) || refuse "$new; $elsewhere";
trap "rm -f $new" EXIT; trap exit HUP INT PIPE TERM;
chmod 700 $new; [ -x $new ] || refuse "no program may run from $cache, as under the mount option noexec; $elsewhere";
say send; read size || exit;
why=$( { head -c "$size" | gzip -dc >$new; } 2>&1) || refuse "tpuprobe could not be copied to $cache:" $why;
sum=$(sha256sum <$new 2>&1); [ "$sum" = "@SUM@  -" ] || refuse "the copy of tpuprobe has the wrong checksum: $sum";
mv -f $new $file || exit;
rm -f $(ls -t tpuprobe-* | tail -n +@DROP@) $(find . -name ".new.*" -mmin +60 2>/dev/null);
exec ./$file @AGENT@ "$was"
`

// asRoot runs the script in its first argument through sudo, with root's own cache.
const asRoot = `echo; echo "` + mark + ` here"; exec sudo -n -H sh -c "unset XDG_CACHE_HOME; $1"`

// Release names this build where a linker or go install has named it. A host that
// has the same release on its PATH then needs no copy, whatever its architecture.
var Release string

// releaseID stands for Release in the script, and is empty without one.
func releaseID() string {
	if Release == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(Release))
	return hex.EncodeToString(sum[:8])
}

// ownFile is this program, even after an upgrade has replaced it.
const ownFile = "/proc/self/exe"

func copyOfSelf(w io.Writer) error {
	f, err := os.Open(ownFile)
	if err != nil {
		return fmt.Errorf("read this program, to send it: %w", err)
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

// A payload is this program, in the forms that are worked out once and only if needed.
type payload struct {
	script func() (string, error)
	packed func() ([]byte, error)
}

func newPayload() payload { return payload{sync.OnceValues(ownScript), sync.OnceValues(packSelf)} }

func ownScript() (string, error) {
	hash := sha256.New()
	if err := copyOfSelf(hash); err != nil {
		return "", err
	}
	sum, machine := hex.EncodeToString(hash.Sum(nil)), runtime.GOARCH
	switch machine {
	case "amd64":
		machine = "x86_64"
	case "arm64":
		machine = "aarch64"
	}
	return strings.NewReplacer("\n", " ", "@MARK@", mark, "@AGENT@", AgentCommand, "@SUM@", sum, "@SHORT@", sum[:16],
		"@RELEASE@", releaseID(), "@KIND@", "Linux "+machine, "@DROP@", strconv.Itoa(keptVersions+1)).Replace(bootstrap), nil
}

// packSelf returns what the script reads after it has said "send": a size on a line, and then as many bytes.
func packSelf() ([]byte, error) {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	if err := copyOfSelf(w); err != nil {
		return nil, err
	}
	err := w.Close()
	return append(fmt.Appendln(nil, packed.Len()), packed.Bytes()...), err
}

// agentCommand returns what a tool is to run on a host.
func (s *Slice) agentCommand() ([]string, error) {
	script, err := s.payload.script()
	if s.target.Sudo {
		return []string{"sh", "-c", asRoot, "sh", script}, err
	}
	return []string{"sh", "-c", script}, err
}
