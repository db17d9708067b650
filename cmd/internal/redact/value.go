package redact

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// hostVariables are those whose values are lists of hosts.
var hostVariables = []string{"TPU_WORKER_HOSTNAMES", "TPU_PROCESS_ADDRESSES", "MEGASCALE_COORDINATOR_ADDRESS", "VBAR_CONTROL_SERVICE_URL", "TPU_NODE_ID"}

// A field is one string in a value's JSON form. Going by that form covers the
// fields that are added later too.
type field struct {
	key, text string
	variable  string // the name beside a variable's value
}

func (f field) isUser() bool { return f.key == "user" || f.key == "owner" }

func (f field) isHost() bool {
	return slices.Contains([]string{"hostname", "slice_name", "host", "hosts", "endpoints"}, f.key) || slices.Contains(hostVariables, f.variable) ||
		f.key == "address" && strings.Count(f.text, ":") == 1 // a PCI address has two
}

// isTerm reports whether f is a word that rules compare, which may well be what
// a user or a host is called too: tpu, jax, v6e-4.
func (f field) isTerm() bool {
	path := strings.HasPrefix(f.text, "/dev/") && !strings.HasPrefix(f.text, "/dev/shm/") || strings.HasPrefix(f.text, "/sys/")
	return f.key == "requires" || !strings.Contains(f.text, " ") && (path || !strings.Contains(f.text, "/")) &&
		!f.isUser() && !f.isHost() && !slices.Contains([]string{"file", "text", "detail", "addresses", "address"}, f.key)
}

// LearnSnapshot learns the users and hosts that a snapshot names.
func (r *Redactor) LearnSnapshot(s *snapshot.Snapshot) error {
	r.LearnHosts(s.Setting(hostVariables[0]).List()...)
	_, err := rewrite(s, func(f field) string {
		switch {
		case f.isUser():
			r.LearnUser(f.text)
		case f.isHost():
			r.LearnHosts(snapshot.Variable{Value: f.text}.List()...)
		}
		return f.text
	})
	return err
}

// Value returns a copy of v with its names and addresses replaced.
func Value[T any](r *Redactor, v T) (out T, err error) {
	_, err = rewrite(v, func(f field) string {
		if f.key == "hosts" {
			r.LearnHosts(f.text)
		}
		r.LearnText(f.text)
		return f.text
	})
	if err != nil {
		return out, err
	}
	data, err := rewrite(v, func(f field) string {
		if f.isTerm() {
			return r.hostsOnly(f)
		}
		return r.Text(snapshot.MaskSecrets(f.text)) // an earlier release saved its snapshots unmasked
	})
	if err != nil {
		return out, err
	}
	return out, json.Unmarshal(data, &out)
}

// hostsOnly is Text for a term, in which a name counts only if no term looks so.
func (r *Redactor) hostsOnly(f field) string {
	if f.key == "version" || f.key == "requires" || f.key == "library_version" {
		return f.text
	}
	if short, _, _ := strings.Cut(f.text, ":"); f.variable == "" && len(short) > 8 && r.hosts[strings.ToLower(short)] != "" && f.key != "accelerator" {
		return r.Text(f.text)
	}
	return r.address.ReplaceAllStringFunc(f.text, r.replaceAddress)
}

// rewrite returns v's JSON form, with each string but the keys as edit gives it.
func rewrite[T any](v T, edit func(field) string) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	dec, enc := jsontext.NewDecoder(bytes.NewReader(data)), jsontext.NewEncoder(&out)
	var key, name string
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), nil
		} else if err != nil {
			return nil, err
		}
		switch in, n := dec.StackIndex(dec.StackDepth()); {
		case token.Kind() == '}':
			name = ""
		case token.Kind() != '"':
		case in == '{' && n%2 == 1:
			key = token.String()
		default:
			f := field{key: key, text: token.String()}
			switch key {
			case "name":
				name = f.text
			case "value":
				f.variable = name
			}
			token = jsontext.String(edit(f))
		}
		if err := enc.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
