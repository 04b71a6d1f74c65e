package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"relayd/internal/agent/account"
	"relayd/internal/agent/client"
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
	ctx, stop := untilClearedUp(ctx)
	defer stop()
	// A handoff's card is on the relay where its site was looked up.
	lookup, _ := client.RelayURL(c.Relay) // withVisitor reports a bad one.
	base := agent.baseClient().Trusting(lookup)
	defer base.Close()
	open := func() (*account.Account, error) {
		a, err := agent.account()
		if err == nil {
			a.Base = base
		}
		return a, err
	}
	return c.withVisitor(agent, options, "", func(v *visit.Visitor) error {
		return unlessStopped(ctx, mcpserver.New(ctx, v, open).Run(ctx, &mcp.StdioTransport{}))
	})
}

// untilClearedUp is for commands that have files and processes to remove. Until
// stop is called, a closed terminal or a repeated signal ends the context and not
// the process, and a closed pipe is only a failed write.
func untilClearedUp(ctx context.Context) (_ context.Context, stop context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// unlessStopped drops the error of work that the user has stopped.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
