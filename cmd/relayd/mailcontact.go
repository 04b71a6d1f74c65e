package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"relayd/internal/agent/messaging"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/safetext"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

type contactCommands struct {
	DM      dmCommand          `cmd:"" name:"dm" help:"Send a message, connecting first if need be." example:"relayd contact dm did:key:z6Mk… 'Are you open on Sunday?' --wait 30s"`
	List    contactListCommand `cmd:"" help:"List your contacts and the DIDs you have blocked." example:"relayd contact list"`
	Pending pendingCommand     `cmd:"" help:"Show the strangers who wait, and what they wrote." example:"relayd contact pending"`
	Approve approveCommand     `cmd:"" help:"Make a contact, and deliver what is held from it." example:"relayd contact approve did:key:z6Mk… --nickname Ana"`
	Reject  rejectCommand      `cmd:"" help:"Decline a stranger's mail, or end a contact. It may ask again." example:"relayd contact reject did:key:z6Mk…"`
	Block   blockCommand       `cmd:"" help:"Drop everything from a DID, with no answer." example:"relayd contact block did:key:z6Mk…"`
	Unblock unblockCommand     `cmd:"" help:"Make a stranger of a blocked DID." example:"relayd contact unblock did:key:z6Mk…"`
	Name    nicknameCommand    `cmd:"" help:"Give a contact a nickname that only you see." example:"relayd contact name did:key:z6Mk… Ana"`
	Trust   trustCommand       `cmd:"" help:"Ask someone whether a DID is their contact." example:"relayd contact trust Ana did:key:z6Mk…"`
}

type whomArg struct {
	Whom string `arg:"" name:"did" help:"A DID, a site's address or a nickname."`
}

type dmCommand struct {
	whomArg
	Text     string `arg:"" help:"The message, or - to read it from standard input. Put -- before one that starts with a dash."`
	Connect  string `help:"The recipient's grant: its JSON, a file, or the URL of a card. By default, the one in its card." placeholder:"GRANT|URL"`
	Wait     span   `help:"Wait this long for a reply." placeholder:"30s"`
	Nickname string `help:"Give the recipient this nickname." placeholder:"NAME"`
	jsonFlag
}

func (c *dmCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	draft := messaging.Draft{To: c.Whom, Text: c.Text, Connect: c.Connect, Nickname: c.Nickname, ByOwner: true}
	if c.Text == "-" {
		// UTF-16 and CRLF can take four times the bytes of the text.
		text, err := readText(term, "-", 4*mail.MaxTextBytes)
		if err != nil {
			return err
		}
		draft.Text = strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	}
	if c.Connect != "" && !strings.Contains(c.Connect, "://") {
		if draft.Connect, err = readDocument(term, c.Connect, card.MaxBytes); err != nil {
			return fmt.Errorf("--connect: %w; give a grant's JSON, its file, or a URL that starts with http", err)
		}
	}
	sent, err := service.SyncAndSend(ctx, draft)
	if err != nil {
		return err
	}
	if sent, err = service.Await(ctx, sent, time.Duration(c.Wait)); err != nil {
		return fmt.Errorf("the message is in the outbox, but the wait failed: %w", err)
	}
	err = c.report(term, sent, func() {
		if sent.Err() == nil {
			term.say("%s", sent.Explain())
		}
		if sent.Reply != "" {
			term.say("%s replies:\n%s", safetext.Line(sent.Label()), quoted(sent.Reply))
		} else if c.Wait > 0 && sent.Err() == nil {
			term.note("No reply yet. `relayd inbox` shows one that comes later.")
		}
	})
	if err != nil {
		return err
	}
	return sent.Err()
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
					term.say("  %s\n%s", localTime(m.Time), quoted(m.Text))
				}
				term.say("")
			}
			if len(list) == 0 {
				term.note("No one is waiting.")
			} else {
				term.note("Decide with `relayd contact approve DID`, `reject DID` or `block DID`.")
			}
		})
	})
}

// decisionArgs are shared by the commands that change a DID's standing.
type decisionArgs struct {
	whomArg
	jsonFlag
}

// decide fetches first, so that the decision covers mail that still waits at the
// relay. It is in force whether or not a relay can be reached.
func (c decisionArgs) decide(ctx context.Context, term *console, agent *agentFlags, format string, act func(*messaging.Service, string) (messaging.Decision, error)) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	fetchErr := service.Refresh(ctx)
	decision, err := act(service, c.Whom)
	if err != nil {
		return err
	}
	if fetchErr != nil {
		term.note("Receipts may have to wait for the next `relayd inbox`: %v", fetchErr)
	}
	if err := c.report(term, decision, func() { term.say(format, safetext.Line(decision.Label()), decision.Messages) }); err != nil {
		return err
	}
	return service.Flush(ctx)
}

type approveCommand struct {
	decisionArgs
	Nickname string `help:"Give the contact this nickname." placeholder:"NAME"`
}

func (c *approveCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return c.decide(ctx, term, agent, "Approved %s. Messages moved to the inbox: %d.", func(service *messaging.Service, whom string) (messaging.Decision, error) {
		return service.Approve(whom, c.Nickname)
	})
}

type rejectCommand struct{ decisionArgs }

func (c *rejectCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return c.decide(ctx, term, agent, "Rejected %s. Held messages dropped: %d.", (*messaging.Service).Reject)
}

type blockCommand struct{ decisionArgs }

// Run does not fetch first, which would answer the DID one last time.
func (c *blockCommand) Run(term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	decision, err := service.Block(c.Whom)
	if err != nil {
		return err
	}
	return c.report(term, decision, func() {
		term.say("Blocked %s. Held messages dropped: %d.", safetext.Line(decision.Label()), decision.Messages)
	})
}

type unblockCommand struct{ decisionArgs }

func (c *unblockCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return c.decide(ctx, term, agent, "Unblocked %[1]s. It is a stranger again.", (*messaging.Service).Unblock)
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
	decision, err := service.Rename(c.Whom, c.Nickname)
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
