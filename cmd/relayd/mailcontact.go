package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"relayd/internal/agent/messaging"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/decisions"
	"relayd/internal/agent/messaging/senderlists"
	"relayd/internal/safetext"
	"relayd/internal/wire/did"
)

type contactCommands struct {
	DM      dmCommand          `cmd:"" name:"dm" help:"Send a message, connecting first if need be." example:"relayd contact dm did:key:z6Mk… 'Are you open on Sunday?' --wait 30s"`
	Show    showCommand        `cmd:"" help:"Show your conversation with someone, both ways, in order." example:"relayd contact show Ana"`
	Forget  forgetCommand      `cmd:"" help:"Delete your conversation with someone, and its attachments." example:"relayd contact forget Ana"`
	List    contactListCommand `cmd:"" help:"List your contacts and the DIDs you have blocked." example:"relayd contact list"`
	Pending pendingCommand     `cmd:"" help:"Show the strangers who wait, and what they wrote." example:"relayd contact pending"`
	Approve approveCommand     `cmd:"" help:"Make a contact, and deliver what is held from it." example:"relayd contact approve did:key:z6Mk… --nickname Ana"`
	Reject  rejectCommand      `cmd:"" help:"Decline a stranger's mail, or end a contact. It may ask again." example:"relayd contact reject did:key:z6Mk…" example:"relayd contact reject --all"`
	Block   blockCommand       `cmd:"" help:"Drop everything from a DID, with no answer." example:"relayd contact block did:key:z6Mk…"`
	Unblock unblockCommand     `cmd:"" help:"Make a stranger of a blocked DID." example:"relayd contact unblock did:key:z6Mk…"`
	Name    nicknameCommand    `cmd:"" help:"Give a contact a nickname that only you see." example:"relayd contact name did:key:z6Mk… Ana"`
	Trust   trustCommand       `cmd:"" help:"Ask someone whether a DID is their contact." example:"relayd contact trust Ana did:key:z6Mk…"`
}

type whomArg struct {
	Whom string `arg:"" name:"did" help:"A DID, a site's address or a nickname."`
}

type contactListCommand struct{ jsonFlag }

func (c *contactListCommand) Run(term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	list, err := service.Contacts.List()
	if err != nil {
		return err
	}
	return c.report(term, list, func() {
		var rows [][]string
		for _, contact := range list {
			rows = append(rows, []string{string(contact.Standing), describeContact(contact)})
		}
		if term.table(rows); len(rows) == 0 {
			term.note("No contacts yet. `relayd contact dm DID TEXT` makes one.")
		}
	})
}

func describeContact(contact contacts.Contact) string {
	text := contact.Label()
	if org := contact.Org; org != nil {
		text += fmt.Sprintf(", %q of %q (%s)", org.Role, org.Name, org.OrgDID)
	} else if contact.OrgUnverified {
		text += ", with an unverified membership"
	}
	return safetext.Line(text)
}

type pendingCommand struct {
	offlineFlag
	jsonFlag
}

func (c *pendingCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	return c.fetchAndShow(ctx, service, func() error {
		list, err := service.Inbox.Pending()
		if err != nil {
			return err
		}
		return c.report(term, list, func() {
			for _, stranger := range list {
				term.say("%s", describeContact(stranger.Contact))
				for _, m := range stranger.Messages {
					term.say("  %s\n%s", localTime(m.Time), messageBody(m.Text, m.Attachments, m.Data))
				}
				term.say("")
			}
			if len(list) == 0 {
				term.note("No one is waiting.")
			} else {
				term.note("Decide with `relayd contact approve DID`, `reject DID` or `block DID`. `reject --all` clears the list.")
			}
		})
	})
}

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

type trustCommand struct {
	whomArg
	Subject string `arg:"" optional:"" help:"The DID to ask about. By default, your own."`
	Wait    span   `default:"30s" help:"Wait this long for the answer."`
	jsonFlag
}

func (c *trustCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	answer := struct {
		DID     did.DID `json:"did"`
		Subject did.DID `json:"subject"`
		Trusted bool    `json:"trusted"`
	}{Subject: service.Account.DID()}
	if answer.DID, err = service.Contacts.Resolve(c.Whom); err == nil && c.Subject != "" {
		answer.Subject, err = service.Contacts.Resolve(c.Subject)
	}
	if err != nil {
		return err
	}
	if answer.Trusted, err = service.AskTrust(ctx, c.Whom, answer.Subject, time.Duration(c.Wait)); err != nil {
		return err
	}
	return c.report(term, answer, func() {
		if answer.Trusted {
			term.say("trusted: %s is a contact of %s", answer.Subject, answer.DID)
		} else {
			term.say("unknown: %s is not a contact of %s", answer.Subject, answer.DID)
		}
	})
}
