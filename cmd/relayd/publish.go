package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	terminal "golang.org/x/term"

	"relayd/internal/agent/account"
	"relayd/internal/agent/author"
	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// identityVariable holds an exported identity. It is no flag, since a command
// line can be read by every user of the machine.
const identityVariable = "RELAYD_IDENTITY"

// A siteOwner is the identity that a site command acts as.
type siteOwner struct {
	key      did.Key
	settings home.Settings
	// account is nil for an identity from [identityVariable].
	account *account.Account
}

func openSiteOwner(agent *agentFlags) (siteOwner, error) {
	text, set := os.LookupEnv(identityVariable)
	if text != "" && agent.As == "" {
		export, err := home.ParseExport([]byte(text))
		if err != nil {
			return siteOwner{}, fmt.Errorf("%s: %w", identityVariable, err)
		}
		return siteOwner{key: export.Key, settings: export.Settings}, nil
	}
	a, err := agent.account()
	if set && text == "" && errors.Is(err, home.ErrNoIdentity) {
		err = fmt.Errorf("%s is empty, so check that this job is given the secret: %w", identityVariable, err)
	}
	if err != nil {
		return siteOwner{}, err
	}
	settings, err := a.Settings()
	return siteOwner{key: a.Key, settings: settings, account: a}, err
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

// publisherFlags are shared by publish and unpublish.
type publisherFlags struct {
	Relay string `key:"relay" help:"Send to this relay, and not to your identity's own." placeholder:"URL"`
	Force bool   `help:"Send it even if the relay has the same already."`
	jsonFlag
}

func (f publisherFlags) publisher(agent *agentFlags) (*author.Publisher, siteOwner, error) {
	me, err := openSiteOwner(agent)
	if err != nil {
		return nil, me, err
	}
	typed := cmp.Or(f.Relay, me.settings.Relay.URL)
	if typed == "" {
		return nil, me, errors.New("this identity has no relay; name one with --relay URL")
	}
	url, err := client.RelayURL(typed)
	if err != nil {
		return nil, me, err
	}
	p := &author.Publisher{
		Key: me.key, Relay: agent.baseClient().TrustedRelay(url), History: author.NoHistory{}, Now: time.Now, Force: f.Force,
	}
	if me.account != nil {
		p.History = me.account.Identity
	}
	return p, me, nil
}

// A publishReport is the JSON of publish and unpublish.
type publishReport struct {
	DID       did.DID `json:"did"`
	URL       string  `json:"url"`
	TS        float64 `json:"ts"`
	Unchanged bool    `json:"unchanged"`
}

type publishCommand struct {
	siteSourceFlags
	publisherFlags
}

func (c *publishCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	publisher, me, err := c.publisher(agent)
	if err != nil {
		return err
	}
	to, err := publisher.Destination(ctx)
	if err != nil {
		return err
	}
	draft, err := author.Prepare(c.source(), to)
	if err != nil {
		return err
	}
	describeDraft(term.note, draft)
	term.note("Publishing %s to %s.", sizeOfDraft(draft), publisher.Relay.URL)
	publisher.Progress = uploadProgress(term)
	outcome, err := publisher.Publish(ctx, draft.Content)
	if err != nil {
		return err
	}
	if outcome.Unchanged {
		term.note("The site is unchanged, so it was not sent again.")
	}
	if err := me.sendCard(ctx, publisher.Relay.URL); err != nil {
		term.note("The site is published, but your card is not, so visitors may be unable to write to you: %v", err)
	}
	url := to.URL()
	err = c.report(term, struct {
		publishReport
		draftReport
	}{publishReport{me.key.DID(), url, outcome.TS, outcome.Unchanged}, reportOfDraft(draft)}, func() { term.say("%s", url) })
	if client.LooksLocal(to.Gateway) {
		term.note("%s", account.NoPublicAddress(to.Gateway))
	}
	return err
}

// uploadProgress draws a bar on a terminal. In a log, it adds a line now and then.
func uploadProgress(term *console) client.Progress {
	if file, ok := term.Err.(*os.File); ok && terminal.IsTerminal(int(file.Fd())) {
		var bar *progressbar.ProgressBar
		return func(sent, total int64) {
			if bar == nil || bar.IsFinished() {
				bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(file), progressbar.OptionShowBytes(true),
					progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
			}
			_ = bar.Set64(sent) // The upload matters more than its bar.
		}
	}
	last := time.Now()
	return func(sent, total int64) {
		if time.Since(last) > 5*time.Second {
			last = time.Now()
			term.note("Sent %d%%.", 100*sent/total)
		}
	}
}

type unpublishCommand struct{ publisherFlags }

func (c *unpublishCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	publisher, me, err := c.publisher(agent)
	if err != nil {
		return err
	}
	to, err := publisher.Destination(ctx)
	if err != nil {
		return err
	}
	outcome, err := publisher.Publish(ctx, site.Content{})
	if err != nil {
		return err
	}
	url := to.URL()
	return c.report(term, publishReport{me.key.DID(), url, outcome.TS, outcome.Unchanged}, func() {
		if outcome.Unchanged {
			term.say("%s was already withdrawn.", url)
			return
		}
		term.say("Withdrew %s", url)
		term.note("Your card and mailbox stay, and `relayd publish` brings a site back. Copies that readers saved cannot be recalled.")
	})
}
