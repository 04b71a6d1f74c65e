// Package senderlists tells an identity's relay whose mail to keep room for, and
// whose to drop. Start at [Post].
package senderlists

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"relayd/internal/agent/account"
	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/devices"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/signed"
)

// postTimeout bounds the posting of the lists, which nothing else should wait for.
const postTimeout = 5 * time.Second

var lastPosted = home.NewCell[postedLists]("senders")

// A postedLists describes the sender lists that were last posted.
type postedLists struct {
	// Digest covers the lists and the relay that has them.
	Digest string `json:"digest"`
	TS     int64  `json:"ts"`
}

// Current names those whom the relay should keep room for, and those whose mail
// it should drop. Past the relay's limit the known come first, since the agent
// drops a blocked DID's mail itself.
func Current(tx *home.Tx) mail.Senders {
	var known []did.DID
	for _, dev := range devices.All(tx) {
		known = append(known, dev.DID)
	}
	known = append(slices.AppendSeq(known, home.PeersWith(tx, consent.Contact)), contacts.Invited(tx)...)
	known = known[:min(len(known), mail.MaxSenders)]
	blocked := slices.Collect(home.PeersWith(tx, consent.Blocked))
	return mail.Senders{Known: known, Blocked: blocked[:min(len(blocked), mail.MaxSenders-len(known))]}
}

// Post gives the relay the lists, if they have changed.
func Post(ctx context.Context, a *account.Account) error { return post(ctx, a, false) }

// Repost gives the relay the lists even if they have not changed, since it may have lost them.
func Repost(ctx context.Context, a *account.Account) error { return post(ctx, a, true) }

func post(ctx context.Context, a *account.Account, evenIfSame bool) error {
	settings, err := a.MailSettings()
	if err != nil {
		return err
	}
	var lists mail.Senders
	var last postedLists
	err = a.View(func(tx *home.Tx) error {
		lists, last = Current(tx), lastPosted.Get(tx)
		return nil
	})
	next := postedLists{Digest: outbox.ShortID(fmt.Sprint(settings.Mailbox().URL, lists)), TS: signed.NextTS(a.Now(), float64(last.TS))}
	if err != nil || (next.Digest == last.Digest && !evenIfSame) {
		return err
	}
	document, err := mail.SignSenders(a.Key, next.TS, lists)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	switch err = a.Client(settings).Relay(settings.Mailbox().URL).PostSenders(ctx, document); {
	case client.Code(err) == api.Rollback:
		// Another process has used that ts. The next try signs above it.
		next.Digest = ""
	case err != nil && !errors.Is(err, client.ErrNoSenderLists):
		return err
	}
	return a.Update(func(tx *home.Tx) error {
		lastPosted.Put(tx, next)
		return nil
	})
}
