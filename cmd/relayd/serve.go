package main

import (
	"context"
	"log/slog"

	"relayd/internal/relay"
	"relayd/internal/relay/config"
)

type relayCommands struct {
	Serve serveCommand  `cmd:"" help:"Run a relay and gateway." example:"relayd serve --data ./relay --listen 127.0.0.1:8080"`
	Admin adminCommands `cmd:"" help:"Decide who may publish, and look after the database."`
}

// relayMemoryLimit is where the collector starts to work harder, so that a
// burst of garbage does not push a 512 MB machine into swap.
const relayMemoryLimit = 100 << 20

type serveCommand struct {
	Settings config.Config `embed:""`
}

func (c *serveCommand) Run(ctx context.Context, term *console) error {
	limitMemory(relayMemoryLimit)
	log := slog.New(slog.NewTextHandler(term.Err, &slog.HandlerOptions{Level: c.Settings.LogLevel}))
	r, err := relay.Start(c.Settings, log)
	if err != nil {
		return err
	}
	return r.Run(ctx)
}
