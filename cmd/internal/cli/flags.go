package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
)

// newFlags returns an empty set for a command's flags.
func newFlags() *pflag.FlagSet {
	fs := pflag.NewFlagSet("tpuprobe", pflag.ContinueOnError)
	fs.SetOutput(io.Discard)
	fs.SortFlags = false
	return fs
}

// parse reads the flags, and fills each that is not given from its TPUPROBE_*
// variable. After --help it returns exitCode(0).
func (a *app) parse(fs *pflag.FlagSet, args []string) error {
	if a.inspect != nil {
		a.inspect(fs)
		return exitCode(0)
	}
	err := fs.Parse(args)
	var unknown *pflag.NotExistError
	switch {
	case errors.Is(err, pflag.ErrHelp):
		if err := a.emit(help(a.command, fs, render.StyleOf(a.stdout))); err != nil {
			return err
		}
		return exitCode(0)
	case errors.As(err, &unknown) && unknown.GetSpecifiedShortnames() == "":
		var names []string
		fs.VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		return fmt.Errorf("%w%s", err, text.Suggest("--"+unknown.GetSpecifiedName(), names))
	case err != nil:
		return err
	}
	fs.VisitAll(func(f *pflag.Flag) {
		name := variableOf(f.Name)
		if value := os.Getenv(name); value != "" && !f.Changed && err == nil {
			if err = fs.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
	})
	return cmp.Or(err, checkImportsFlag(fs))
}

// parseAlone is parse for a command that takes no arguments.
func (a *app) parseAlone(fs *pflag.FlagSet, args []string) error {
	if err := a.parse(fs, args); err != nil {
		return err
	}
	if fs.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see tpuprobe %s --help", fs.Arg(0), a.command.name)
	}
	return nil
}

// variableOf names a flag's variable. The flags that choose what to do have
// none: a TPUPROBE_VERSION that pins a download must not act as --version.
func variableOf(flag string) string {
	switch flag {
	case "version", "process", "list_metrics", "list-metrics", "metric", "filter", "streaming", "active", "active-for", "imports", "stacks", "pid", "from", "yes", "all-users",
		"on": // which has one, but only some commands heed it
		return ""
	}
	return "TPUPROBE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// A choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(s string) error {
	word := strings.ToLower(strings.TrimSpace(s))
	if !slices.Contains(c.allowed, word) {
		return fmt.Errorf("want one of %s%s", strings.Join(c.allowed, ", "), text.Suggest(s, c.allowed))
	}
	c.value = word
	return nil
}

// choiceFlag adds a flag that takes one of the allowed words.
func choiceFlag(fs *pflag.FlagSet, name, preset, usage string, allowed ...string) *string {
	c := &choice{value: preset, allowed: allowed}
	fs.Var(c, name, usage)
	return &c.value
}

// outputFlag adds -o. The first format is the default.
func outputFlag(fs *pflag.FlagSet, formats ...string) *string {
	c := &choice{value: formats[0], allowed: formats}
	fs.VarP(c, "output", "o", "the output's format")
	return &c.value
}
