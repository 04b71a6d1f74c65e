package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"relayd/internal/agent/author"
	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
)

// identityVariable holds a site key, or an exported identity. It is no flag,
// since a command line can be read by every user of the machine.
const identityVariable = "RELAYD_IDENTITY"

// openAuthor finds who a site command acts as: the secret in [identityVariable], or
// else the chosen identity.
func openAuthor(agent *agentFlags) (author.Author, error) {
	text, set := os.LookupEnv(identityVariable)
	if text != "" && agent.As == "" {
		me, err := author.FromSecret([]byte(text))
		if err != nil {
			return me, fmt.Errorf("%s: %w", identityVariable, err)
		}
		return me, nil
	}
	a, err := agent.account()
	if set && text == "" && errors.Is(err, home.ErrNoIdentity) {
		err = fmt.Errorf("%s is empty, so check that this job is given the secret: %w", identityVariable, err)
	}
	if err != nil {
		return author.Author{}, err
	}
	return author.FromAccount(a)
}

// siteRelayFlags are shared by the commands that act on a published site.
type siteRelayFlags struct {
	Relay string `key:"relay" help:"Use this relay, and not your identity's own." placeholder:"URL"`
	jsonFlag
}

// A publishing is a publisher that has reached its relay.
type publishing struct {
	*author.Publisher
	me author.Author
	to author.Destination
}

func (f siteRelayFlags) open(ctx context.Context, term *console, agent *agentFlags) (p publishing, err error) {
	if p.me, err = openAuthor(agent); err != nil {
		return p, err
	}
	typed := cmp.Or(f.Relay, p.me.Settings.Relay.URL)
	if typed == "" {
		return p, errors.New("this identity has no relay; name one with --relay URL")
	}
	url, err := client.RelayURL(typed)
	if err != nil {
		return p, err
	}
	p.Publisher = p.me.PublisherTo(agent.baseClient().TrustedRelay(url))
	p.Progress, p.Warn = showProgress(term, "Sent"), func(text string) { term.note("%s", text) }
	p.to, err = p.Destination(ctx)
	return p, err
}
