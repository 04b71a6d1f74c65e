package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/alecthomas/kong"

	"relayd/internal/relay/appliance/setup"
	"relayd/internal/settings"
)

// systemConfig is where the package keeps its settings.
const systemConfig = "/etc/relayd/relayd.toml"

// namedConfig is the value of --config, before kong has filled in the command line.
func namedConfig(ctx *kong.Context) (named string) {
	for _, flag := range ctx.Flags() {
		if flag.Name == "config" {
			named, _ = ctx.FlagValue(flag).(string)
		}
	}
	return named
}

// BeforeResolve is kong's hook between reading the flags and filling in the rest.
func (*commandLine) BeforeResolve(ctx *kong.Context) error {
	named := namedConfig(ctx)
	path, err := settings.ExpandPath(cmp.Or(named, systemConfig))
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	text, err := os.ReadFile(path)
	// The file may be missing if nobody named it, or if `relayd setup` is about to make it.
	if errors.Is(err, fs.ErrNotExist) && (named == "" || ctx.Command() == "setup") {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the settings: %w", err)
	}
	if setup.Unfinished(text) {
		if path == systemConfig && isService(ctx) {
			return fmt.Errorf("%s is empty or cut short, as after a power cut; `sudo relayd setup` writes it again", path)
		}
		if ctx.Command() == "setup" {
			return nil
		}
	}
	file, err := settings.Parse(text, settings.Flags(ctx.Model))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	ctx.AddResolver(file)
	return nil
}

// AfterApply is kong's hook once every flag has its value, from whichever source.
func (*commandLine) AfterApply(ctx *kong.Context, term *console) error {
	return settings.ExpandPaths(ctx, term.note)
}
