// Package redact replaces addresses, and the names of users, hosts, buckets and
// projects, in what is to be shown to strangers. A name gets the same stand-in
// everywhere, so that a snapshot keeps its verdict and a log its sense.
package redact

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// A Redactor learns names, and then replaces them.
type Redactor struct {
	users, hosts map[string]string
	addresses    map[netip.Addr]string
	cloud        cloudNames

	word, address, worker  *regexp.Regexp
	userShapes, hostShapes *regexp.Regexp // their groups match a name
}

// New returns a Redactor that knows no name yet.
func New() *Redactor {
	const label, logName = `[a-z0-9][a-z0-9-]*`, `tpu_driver\.`
	return &Redactor{
		users: map[string]string{}, hosts: map[string]string{}, addresses: map[netip.Addr]string{}, cloud: newCloudNames(),
		word:    regexp.MustCompile(`[\p{L}\p{N}_-]+(?:\.[\p{L}\p{N}_-]+)*`),
		address: regexp.MustCompile(`\b\d{1,3}(?:\.\d{1,3}){3,}\b|\b[0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7}\b`),
		worker:  regexp.MustCompile(`-w-\d+$`),
		userShapes: regexp.MustCompile(`/(?:home|Users)/([\w.-]+)|` + logName + `\S+\.([\w-]+)\.log\.|\b([a-zA-Z][\w.+-]*)@[a-zA-Z][\w-]*[.:\s]` +
			`|pytest-of-([\w-]+)|\b(?:USER|LOGNAME|SUDO_USER|[Uu]ser(?:name)?)=([\w.-]+)`),
		hostShapes: regexp.MustCompile(logName + `(\S+)\.[\w-]+\.log\.|Running on machine: ([\w.-]+)|\b(t1v-n-[\w-]+|gke-[\w-]+-[a-z0-9]{4})\b` +
			`|\b((?:` + label + `\.)+(?:internal|local|svc))\b|\b(` + label + `-\d+-\d+\.` + label + `)|\[pod/([\w.-]+)/|[\w.+-]@([a-zA-Z][\w.-]*\w)` +
			`|(?:^|[\s/=,'"(\[])(` + label + `(?:\.` + label + `)*):\d{4,5}\b`),
	}
}

// LearnUser has a user's name replaced. Root and bare numbers name nobody.
func (r *Redactor) LearnUser(name string) {
	if name != "root" && strings.Trim(name, "0123456789") != "" && r.users[name] == "" {
		r.users[name] = fmt.Sprintf("user%d", len(r.users)+1)
	}
}

// LearnHosts has the names of hosts replaced, each with or without its port.
// They are numbered in sorted order, so that the hosts of a slice, redacted one
// by one, agree on their list unless they really differ.
func (r *Redactor) LearnHosts(entries ...string) {
	for _, entry := range slices.Sorted(slices.Values(entries)) {
		entry = entry[strings.LastIndexByte(entry, '/')+1:]
		for _, address := range r.address.FindAllString(entry, -1) {
			r.replaceAddress(address)
		}
		name, _, _ := strings.Cut(strings.ToLower(entry), ":")
		short, _, _ := strings.Cut(name, ".")
		if r.word.FindString(name) != name || strings.Trim(short, "0123456789") == "" || r.address.MatchString(entry) || namesNoHost(name) {
			continue
		}
		if r.hosts[short] == "" { // a TPU VM's name ends in its worker id, which slice falls back on
			r.hosts[short] = fmt.Sprintf("host%d%s", len(r.hosts)+1, r.worker.FindString(short))
		}
		r.hosts[name] = r.hosts[short]
	}
}

// namesNoHost reports whether a name could be that of any machine, or is that of a file.
func namesNoHost(name string) bool {
	extension := name[strings.LastIndexByte(name, '.')+1:]
	return slices.Contains([]string{"localhost", "local", "vm", "tpu", "metadata.google.internal"}, name) ||
		slices.Contains([]string{"py", "pyx", "cc", "cpp", "c", "h", "go", "rs", "so", "sock", "log", "txt", "out", "err", "json", "gz", "stdin", "stderr"}, extension)
}

// LearnText learns the names that stand where only a name can.
func (r *Redactor) LearnText(text string) {
	r.cloud.learn(text)
	for _, groups := range r.userShapes.FindAllStringSubmatch(text, -1) {
		r.LearnUser(strings.Join(groups[1:], ""))
	}
	for _, groups := range r.hostShapes.FindAllStringSubmatch(text, -1) {
		r.LearnHosts(strings.Join(groups[1:], ""))
	}
}

// Text returns text with every address, and every name learnt so far, replaced.
func (r *Redactor) Text(text string) string {
	text = r.address.ReplaceAllStringFunc(text, r.replaceAddress)
	return r.cloud.replace(r.word.ReplaceAllStringFunc(text, r.replaceNames))
}

// replaceNames replaces each run of a dotted word's parts that is a name, as in
// tpu_driver.HOST.USER.log, and a user's name between hyphens or underscores.
func (r *Redactor) replaceNames(word string) string {
	var out []string
	for parts := strings.Split(word, "."); len(parts) > 0; {
		n, standIn := min(len(parts), 12), ""
		for ; n > 0 && standIn == ""; n-- {
			name := strings.Join(parts[:n], ".")
			if standIn = r.users[name]; standIn == "" {
				standIn = r.hosts[strings.ToLower(name)]
			}
		}
		if standIn == "" {
			standIn = r.replaceInside(parts[0])
		}
		out, parts = append(out, standIn), parts[n+1:]
	}
	return strings.Join(out, ".")
}

// replaceInside finds a user in a word such as alice-venv. A short name, such as tpu, is too often just a word.
func (r *Redactor) replaceInside(word string) string {
	pieces := strings.FieldsFunc(word, func(c rune) bool { return c == '-' || c == '_' })
	for _, piece := range pieces {
		if standIn := r.users[piece]; standIn != "" && len(piece) > 3 {
			word = strings.Replace(word, piece, standIn, 1)
		}
	}
	return word
}

// replaceAddress takes stand-ins from the ranges for benchmarks and documentation.
// It leaves what is no one's address, and a version such as 0.0.17.1.
func (r *Redactor) replaceAddress(text string) string {
	ip, err := netip.ParseAddr(text)
	identifies := ip.IsGlobalUnicast() || ip.Is6() && ip.IsLinkLocalUnicast()
	if err != nil || !identifies || strings.HasPrefix(text, "0") {
		return text
	}
	if n := len(r.addresses) + 1; r.addresses[ip] == "" {
		if r.addresses[ip] = fmt.Sprintf("2001:db8::%x", n); ip.Is4() {
			r.addresses[ip] = fmt.Sprintf("198.%d.%d.%d", 18+n>>16, n>>8&0xff, n&0xff)
		}
	}
	return r.addresses[ip]
}
