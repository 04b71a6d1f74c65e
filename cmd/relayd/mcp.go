package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"relayd/internal/agent/mcpserver"
	"relayd/internal/agent/visit"
)

type mcpCommand struct {
	lookupFlag
	browserFlags
}

func (c *mcpCommand) Run(ctx context.Context, agent *agentFlags) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	// A client that goes away must not end us before Chromium is cleared up.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)
	return c.withVisitor(agent, options, "", func(v *visit.Visitor) error {
		err := mcpserver.New(ctx, v, agent.account).Run(ctx, &mcp.StdioTransport{})
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
}
