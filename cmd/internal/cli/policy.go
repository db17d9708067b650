package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/config"
	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
)

// policyFlags choose the rules and their settings.
type policyFlags struct {
	fs          *pflag.FlagSet
	path        string
	profile     *string
	skip        []string
	require     []string
	expectChips int
	minCores    int
}

// addConfigFlag adds --config alone, for a command that shows the cron profile's verdict.
func addConfigFlag(fs *pflag.FlagSet) *policyFlags {
	p := &policyFlags{fs: fs, profile: new(string(health.Cron))}
	fs.StringVar(&p.path, "config", "", "read the settings in `FILE`, not "+config.DefaultPath)
	return p
}

func addPolicyFlags(fs *pflag.FlagSet, preset health.Profile) *policyFlags {
	profile := choiceFlag(fs, "profile", string(preset),
		"ask if the hardware is alive, if a job could start, or if the host and its job are well", "readiness", "preflight", "cron")
	p := addConfigFlag(fs)
	p.profile = profile
	fs.StringSliceVar(&p.skip, "skip", nil, "leave out the rule with this `ID`; can be repeated")
	fs.StringSliceVar(&p.require, "require", nil, "give no verdict unless the rule with this `ID` could be checked; can be repeated")
	fs.IntVar(&p.expectChips, "expect-chips", 0, "fail unless a host has `N` chips")
	fs.IntVar(&p.minCores, "min-cores", 0, "fail unless `N` cores are at work")
	return p
}

// config reads the config file, and lays the variables and flags over it. The
// default file is the host's, under root.
func (a *app) config(ctx context.Context, p *policyFlags, root string) (health.Config, error) {
	file, err := a.configFile(ctx, p.path, root)
	if err != nil {
		return health.Config{}, err
	}
	return p.over(file.Health)
}

// over lays the variables and flags over a file's settings.
func (p *policyFlags) over(cfg health.Config) (health.Config, error) {
	cfg.Profile = health.Profile(*p.profile)
	var err error
	if p.fs.Changed("skip") {
		cfg.Skip, err = ruleIDs("--skip", p.skip, cfg)
	}
	if err == nil && p.fs.Changed("require") {
		cfg.Require, err = ruleIDs("--require", p.require, cfg)
	}
	if err != nil {
		return cfg, err
	}
	if p.expectChips < 0 || p.minCores < 0 {
		return cfg, errors.New("--expect-chips and --min-cores cannot be negative")
	}
	if p.fs.Changed("expect-chips") {
		cfg.ExpectChips = p.expectChips
	}
	if p.fs.Changed("min-cores") {
		cfg.MinCores = p.minCores
	}
	return cfg, cfg.Validate()
}

func ruleIDs(flag string, given []string, cfg health.Config) (ids []string, _ error) {
	known := cfg.RuleIDs()
	for _, id := range given {
		if id = strings.ToLower(strings.TrimSpace(id)); !slices.Contains(known, id) {
			return nil, fmt.Errorf("%s: unknown rule %q%s", flag, id, text.Suggest(id, known))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// replayFlags returns the flags with which another check judges as cfg does, whatever its variables.
func (p *policyFlags) replayFlags(cfg health.Config) (flags []string) {
	add := func(name, value string) {
		if value != "" && value != "0" {
			flags = append(flags, name, value)
		}
	}
	if p.namesFile() {
		path, _ := filepath.Abs(p.path) // or it is left out
		add("--config", path)
	}
	add("--expect-chips", strconv.Itoa(cfg.ExpectChips))
	add("--min-cores", strconv.Itoa(cfg.MinCores))
	add("--require", strings.Join(cfg.Require, ","))
	if p.fs.Changed("skip") {
		add("--skip", strings.Join(cfg.Skip, ","))
	}
	return flags
}

// namesFile reports whether --config names something that can be read again, as a pipe cannot.
func (p *policyFlags) namesFile() bool {
	if p.path == "" || p.path == "-" || strings.HasPrefix(p.path, "/dev/fd/") || p.path == "/dev/stdin" {
		return false
	}
	info, err := os.Stat(p.path)
	return err == nil && info.Mode().IsRegular()
}

func (a *app) configFile(ctx context.Context, path, root string) (config.File, error) {
	data, err := a.configText(ctx, path, root)
	if err != nil {
		return config.File{}, err
	}
	return parseConfig(path, data)
}

// configText returns the file at path, or else the default one, which need not be there.
func (a *app) configText(ctx context.Context, path, root string) (data []byte, err error) {
	if path != "" {
		data, err = a.readFile(ctx, path, config.MaxSize)
	} else if data, err = probe.ReadFile(ctx, root, config.DefaultPath, config.MaxSize); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	return data, nil
}

func parseConfig(path string, data []byte) (config.File, error) {
	if len(data) == 0 {
		return config.File{}, nil
	}
	return config.Read(cmp.Or(path, config.DefaultPath), bytes.NewReader(data))
}
