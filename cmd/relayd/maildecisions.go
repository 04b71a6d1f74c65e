package main

import (
	"context"
	"errors"

	"relayd/internal/agent/messaging"
	"relayd/internal/agent/messaging/decisions"
	"relayd/internal/agent/messaging/senderlists"
	"relayd/internal/safetext"
)

// decisionArgs are shared by the commands that change a DID's standing.
type decisionArgs struct {
	whomArg
	jsonFlag
}

func (c decisionArgs) decide(ctx context.Context, term *console, agent *agentFlags, format string, act func(*decisions.Decider, string) (decisions.Decision, error)) error {
	return decideAndFlush(ctx, term, agent, func(service *messaging.Service) error {
		decision, err := act(service.Decisions, c.Whom)
		if err != nil {
			return err
		}
		return c.report(term, decision, func() { term.say(format, safetext.Line(decision.Label()), decision.Messages) })
	})
}

// decideAndFlush fetches first, so that the decision covers mail that still waits at
// the relay. It is in force whether or not a relay can be reached.
func decideAndFlush(ctx context.Context, term *console, agent *agentFlags, decide func(*messaging.Service) error) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	fetchErr := service.Refresh(ctx)
	if err := decide(service); err != nil {
		return err
	}
	if fetchErr != nil {
		term.note("Receipts may have to wait for the next `relayd inbox`: %v", fetchErr)
	}
	return service.Flush(ctx)
}

type approveCommand struct {
	decisionArgs
	Nickname string `help:"Give the contact this nickname." placeholder:"NAME"`
}

func (c *approveCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return c.decide(ctx, term, agent, "Approved %s. Messages moved to the inbox: %d.", func(decider *decisions.Decider, whom string) (decisions.Decision, error) {
		return decider.Approve(whom, c.Nickname)
	})
}

type rejectCommand struct {
	Whom string `arg:"" optional:"" name:"did" help:"A DID, a site's address or a nickname."`
	All  bool   `help:"Reject every stranger who waits."`
	jsonFlag
}

func (c *rejectCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	if c.All == (c.Whom != "") {
		return errors.New("give either a DID to reject, or --all for every stranger who waits")
	}
	if !c.All {
		return decisionArgs{whomArg{c.Whom}, c.jsonFlag}.decide(ctx, term, agent, "Rejected %s. Held messages dropped: %d.", (*decisions.Decider).Reject)
	}
	return decideAndFlush(ctx, term, agent, func(service *messaging.Service) error {
		all, err := service.Decisions.RejectAll()
		if err != nil {
			return err
		}
		return c.report(term, all, func() { term.say("Strangers rejected: %d. Held messages dropped: %d.", all.Strangers, all.Messages) })
	})
}

type forgetCommand struct{ decisionArgs }

func (c *forgetCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return c.decide(ctx, term, agent, "Deleted the conversation with %s. Messages deleted: %d.", (*decisions.Decider).Forget)
}

type blockCommand struct{ decisionArgs }

// Run does not fetch first, which would answer the DID one last time.
func (c *blockCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	decision, err := service.Decisions.Block(c.Whom)
	if err != nil {
		return err
	}
	if err := senderlists.Post(ctx, service.Account); err != nil {
		term.note("Your relay will be told by the next `relayd inbox`: %v", err)
	}
	return c.report(term, decision, func() {
		term.say("Blocked %s. Held messages dropped: %d.", safetext.Line(decision.Label()), decision.Messages)
	})
}

type unblockCommand struct{ decisionArgs }

func (c *unblockCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return c.decide(ctx, term, agent, "Unblocked %[1]s. It is a stranger again.", (*decisions.Decider).Unblock)
}

type nicknameCommand struct {
	whomArg
	Nickname string `arg:"" help:"The nickname, or '' to remove it."`
	jsonFlag
}

func (c *nicknameCommand) Run(term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	decision, err := service.Decisions.Rename(c.Whom, c.Nickname)
	if err != nil {
		return err
	}
	return c.report(term, decision.Contact, func() { term.say("%s", safetext.Line(decision.Label())) })
}
