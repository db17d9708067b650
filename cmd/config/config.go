// Package config reads tpuprobe's YAML settings, so that a program can judge a
// host as the command does.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// DefaultPath is read, under --root, when no file is named.
const DefaultPath = "/etc/tpuprobe/config.yaml"

// MaxSize is the most bytes that a config may have.
const MaxSize = 1 << 20

const maxCustomRules = 1000

// A File is what a config holds.
type File struct {
	Health health.Config
}

// Load reads the config in a file. Each error has its line.
func Load(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read is [Load] for a config that is not in a file. The name labels its errors.
func Read(name string, r io.Reader) (f File, err error) {
	data, err := text.ReadAll(r, MaxSize)
	if err == nil {
		f.Health, err = parse(data)
	}
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

func parse(data []byte) (health.Config, error) {
	var cfg health.Config
	var doc, second yaml.Node
	dec := yaml.NewDecoder(bytes.NewReader(data))
	if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
		return cfg, nil
	} else if err != nil {
		return cfg, syntaxError(err, data)
	}
	if err := dec.Decode(&second); err == nil && !isNull(second.Content[0]) {
		return cfg, errorAt(second.Content[0], "a second document starts here; a config is one")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return cfg, syntaxError(err, data)
	}

	// Skips, levels and silences can name the site's own rules, which may come later in the file.
	var skip, levels, silences *yaml.Node
	counts := func() health.Config { return health.Config{ExpectChips: cfg.ExpectChips, MinCores: cfg.MinCores} }
	err := readMap(doc.Content[0], "key", []field{
		field{"expect_chips", readCount(&cfg.ExpectChips)}.checked(counts),
		field{"min_cores", readCount(&cfg.MinCores)}.checked(counts),
		{"skip", func(n *yaml.Node) error { skip = n; return nil }},
		{"levels", func(n *yaml.Node) error { levels = n; return nil }},
		{"silences", func(n *yaml.Node) error { silences = n; return nil }},
		{"thresholds", func(n *yaml.Node) error { return readThresholds(n, &cfg) }},
		{"rules", func(n *yaml.Node) error {
			return readList(n, func(item *yaml.Node) error { return readRule(item, &cfg) })
		}},
		{"messages", func(n *yaml.Node) (err error) { cfg.Messages, err = readMessages(n); return err }},
	})
	if err == nil && skip != nil {
		err = readList(skip, func(item *yaml.Node) error {
			id, err := readWord(item, "rule", cfg.RuleIDs())
			cfg.Skip = append(cfg.Skip, id)
			return err
		})
	}
	if err == nil && levels != nil {
		err = readRuleLevels(levels, &cfg)
	}
	if err == nil && silences != nil {
		err = readSilences(silences, &cfg)
	}
	return cfg, err
}

// validAt checks a config that has just grown by the setting at n.
func validAt(n *yaml.Node, cfg health.Config) error {
	if err := cfg.Validate(); err != nil {
		return errorAt(n, err.Error())
	}
	return nil
}

// checked returns f, with a check of the settings that it has changed.
func (f field) checked(settings func() health.Config) field {
	return field{f.key, func(n *yaml.Node) error {
		if err := f.read(n); err != nil {
			return err
		}
		return validAt(n, settings())
	}}
}

// readLevels reads {profile: fail|warn|off}, and calls set for each.
func readLevels(n *yaml.Node, set func(*yaml.Node, health.Profile, health.Status) error) error {
	var fields []field
	for _, p := range []health.Profile{health.Readiness, health.Preflight, health.Cron} {
		fields = append(fields, field{string(p), func(n *yaml.Node) error {
			word, err := readWord(n, "level", []string{"fail", "warn", "off"})
			switch {
			case err != nil:
				return err
			case word == "fail":
				return set(n, p, health.Fail)
			case word == "warn":
				return set(n, p, health.Warn)
			}
			return set(n, p, health.Skip)
		}})
	}
	return readMap(n, "profile", fields)
}

func readRuleLevels(n *yaml.Node, cfg *health.Config) error {
	var fields []field
	for _, id := range cfg.RuleIDs() {
		fields = append(fields, field{id, func(n *yaml.Node) error {
			return readLevels(n, func(n *yaml.Node, p health.Profile, s health.Status) error {
				level := health.Level{Rule: id, Profile: p, Status: s}
				cfg.Levels = append(cfg.Levels, level)
				own := slices.DeleteFunc(slices.Clone(cfg.Custom), func(r health.CustomRule) bool { return r.ID != id })
				return validAt(n, health.Config{Levels: []health.Level{level}, Custom: own})
			})
		}})
	}
	return readMap(n, "rule", fields)
}

func readRule(n *yaml.Node, cfg *health.Config) error {
	if len(cfg.Custom) == maxCustomRules {
		return errorAt(n, fmt.Sprintf("more than %d rules", maxCustomRules))
	}
	var metrics []string
	for _, m := range snapshot.Metrics() {
		if !m.Unlisted {
			metrics = append(metrics, m.Name)
		}
	}
	var r health.CustomRule
	err := readMap(n, "key", []field{
		{"id", func(n *yaml.Node) (err error) {
			r.ID, err = readScalar(n)
			if r.ID = strings.ToLower(r.ID); slices.Contains(cfg.RuleIDs(), r.ID) {
				return errorAt(n, fmt.Sprintf("there is already a rule %q", r.ID))
			}
			return err
		}},
		{"metric", func(n *yaml.Node) (err error) { r.Metric, err = readWord(n, "metric", metrics); return err }},
		{"percentile", func(n *yaml.Node) (err error) {
			r.Percentile, err = readScalar(n)
			r.Percentile = strings.ToLower(r.Percentile)
			return err
		}},
		{"above", readOptional(&r.Above, parseNumber)},
		{"below", readOptional(&r.Below, parseNumber)},
		{"owner", readOneOf(&r.Owner, "owner", triage.Owners())},
		{"action", readOneOf(&r.Action, "action", triage.Actions())},
		{"fix", func(n *yaml.Node) (err error) { r.Fix, err = readScalar(n); return err }},
		{"levels", func(n *yaml.Node) error {
			return readLevels(n, func(_ *yaml.Node, p health.Profile, s health.Status) error {
				switch p {
				case health.Readiness:
					r.Levels.Readiness = s
				case health.Preflight:
					r.Levels.Preflight = s
				default:
					r.Levels.Cron = s
				}
				return nil
			})
		}},
	})
	if err != nil {
		return err
	}
	cfg.Custom = append(cfg.Custom, r)
	return validAt(n, health.Config{Custom: []health.CustomRule{r}})
}
