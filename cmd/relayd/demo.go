package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"relayd/internal/demo"
	"relayd/internal/pages"
)

type demoCommand struct {
	Exit    bool `help:"Stop at the end of the tour, and do not wait for Ctrl-C."`
	Verbose bool `help:"Show the relays' logs."`
	browserFlags
}

func (c *demoCommand) Run(ctx context.Context, term *console) error {
	browser, err := c.options()
	if err != nil {
		return err
	}
	options := demo.Options{Say: term.say, Log: slog.New(slog.DiscardHandler), Browser: browser}
	if c.Verbose {
		options.Log = term.logger()
	}
	ctx, stop := untilClearedUp(ctx)
	defer stop()
	d, err := demo.Start(ctx, options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	err = unlessStopped(ctx, c.tour(ctx, term, d))
	return errors.Join(err, d.Close())
}

func (c *demoCommand) tour(ctx context.Context, term *console, d *demo.Demo) error {
	if err := d.Walk(ctx); err != nil || c.Exit {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	links, err := d.Open(ctx)
	if err != nil {
		return err
	}
	term.say("\nThe shop's site is at %s\nIn another terminal:", d.URL)
	term.say("  export RELAYD_HOME=%s RELAYD_AS=%s PATH=%s:\"$PATH\"", quotedForShell(d.Home), demo.Visitor, quotedForShell(filepath.Dir(program)))
	relayd := quotedForShell(filepath.Base(program))
	term.say("  %s visit read %s", relayd, d.DID)
	term.say("  %s contact dm %s 'Hello again' --wait 30s", relayd, d.DID)
	term.say("  %s --as %s publish %s   # after you edit that folder", relayd, demo.Shop, quotedForShell(d.Folder))
	if !pages.HasShim() {
		term.say("\nSkipped: %s.", pages.NoShim)
	}
	term.say("\nIn a browser on this machine, write to the shop, and it answers:\n  %s", links.Write)
	term.say("Read and answer its mail as the owner (this link works once, for ten minutes):\n  %s", links.Inbox)
	term.say("\nPress Ctrl-C to stop. Everything is then removed.")
	return d.Answer(ctx)
}
