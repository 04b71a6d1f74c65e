package main

import "context"

type moveCommand struct {
	URL       string `arg:"" name:"url" help:"The new relay."`
	MailRelay string `help:"Keep the mailbox on this relay, and not with the site." placeholder:"URL"`
	jsonFlag
}

func (c *moveCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	ch, err := agent.channel(term)
	if err != nil {
		return err
	}
	move, err := ch.Move(ctx, c.URL, c.MailRelay, uploadProgress(term))
	if err != nil {
		return err
	}
	if move.Site == nil {
		term.note("Moved your card and mailbox. No site was found to take along; `relayd publish` sends one.")
	} else {
		term.note("Moved your card, mailbox and site.")
	}
	for _, url := range move.Untold {
		term.note("%s could not be told. The next `relayd inbox` or `agent` tries again.", url)
	}
	if err := ch.Sync(ctx); err != nil {
		term.note("Mail was not fetched: %v", err)
	}
	if s, err := ch.Settings(); err == nil && len(s.Former) > 0 {
		term.note("Mail left at the old relay is still fetched for 14 days.")
	}
	return reportIdentity(term, c.jsonFlag, ch.Account)
}
