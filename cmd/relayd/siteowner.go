package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"relayd/internal/agent/account"
	"relayd/internal/agent/author"
	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/site"
)

// identityVariable holds a site key, or an exported identity. It is no flag,
// since a command line can be read by every user of the machine.
const identityVariable = "RELAYD_IDENTITY"

// A siteOwner is who a site command acts as: an identity, or one of its site keys.
type siteOwner struct {
	site.Signer
	settings home.Settings
	// account is nil for a secret from [identityVariable].
	account *account.Account
}

func openSiteOwner(agent *agentFlags) (siteOwner, error) {
	text, set := os.LookupEnv(identityVariable)
	if text != "" && agent.As == "" {
		me, err := parseSiteOwner([]byte(text))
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
		return siteOwner{}, err
	}
	settings, err := a.Settings()
	return siteOwner{Signer: site.Signer{Key: a.Key}, settings: settings, account: a}, err
}

func parseSiteOwner(text []byte) (siteOwner, error) {
	if home.IsSiteSecret(text) {
		secret, err := home.ParseSiteSecret(text)
		return siteOwner{Signer: secret.Signer, settings: home.Settings{Relay: secret.Relay}}, err
	}
	export, err := home.ParseExport(text)
	return siteOwner{Signer: site.Signer{Key: export.Key}, settings: export.Settings}, err
}

// sendCard follows a site that went to relayURL. A card names a mailbox, so it
// goes only to the identity's own relay.
func (me siteOwner) sendCard(ctx context.Context, relayURL string) error {
	switch s := me.settings; {
	case me.account == nil:
		return nil
	case s.Relay.URL == relayURL:
		return me.account.SyncCard(ctx)
	case !s.PublishOnly && !s.CardSent:
		return fmt.Errorf("your own relay has not taken it; `relayd move %s` brings it to this one", quotedForShell(relayURL))
	}
	return nil
}

// siteRelayFlags are shared by the commands that act on a published site.
type siteRelayFlags struct {
	Relay string `key:"relay" help:"Use this relay, and not your identity's own." placeholder:"URL"`
	jsonFlag
}

// A publishing is a publisher that has reached its relay.
type publishing struct {
	*author.Publisher
	me siteOwner
	to author.Destination
}

func (f siteRelayFlags) open(ctx context.Context, term *console, agent *agentFlags) (p publishing, err error) {
	if p.me, err = openSiteOwner(agent); err != nil {
		return p, err
	}
	typed := cmp.Or(f.Relay, p.me.settings.Relay.URL)
	if typed == "" {
		return p, errors.New("this identity has no relay; name one with --relay URL")
	}
	url, err := client.RelayURL(typed)
	if err != nil {
		return p, err
	}
	p.Publisher = &author.Publisher{
		Signer: p.me.Signer, Relay: agent.baseClient().TrustedRelay(url), Records: author.NoRecords{}, Now: time.Now,
		Progress: showProgress(term, "Sent"), Warn: func(text string) { term.note("%s", text) },
	}
	if p.me.account != nil {
		p.Records = p.me.account.Identity
	}
	p.to, err = p.Destination(ctx)
	return p, err
}
