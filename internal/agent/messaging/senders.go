package messaging

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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

// sendersTimeout bounds the posting of the lists, which nothing else should wait for.
const sendersTimeout = 5 * time.Second

var postedSenders = home.NewCell[sendersRecord]("senders")

// A sendersRecord describes the sender lists that were last posted.
type sendersRecord struct {
	// Digest covers the lists and the relay that has them.
	Digest string `json:"digest"`
	TS     int64  `json:"ts"`
}

// senderLists names those whom the relay should keep room for, and those whose mail
// it should drop. Past the relay's limit the known come first, since the agent
// drops a blocked DID's mail itself.
func senderLists(tx *home.Tx) mail.Senders {
	var known []did.DID
	for _, dev := range devices.All(tx) {
		known = append(known, dev.DID)
	}
	known = append(slices.AppendSeq(known, contacts.With(tx, consent.Contact)), contacts.Invited(tx)...)
	known = known[:min(len(known), mail.MaxSenders)]
	blocked := slices.Collect(contacts.With(tx, consent.Blocked))
	return mail.Senders{Known: known, Blocked: blocked[:min(len(blocked), mail.MaxSenders-len(known))]}
}

// PostSenders gives the relay the sender lists, if they have changed.
func (s *Service) PostSenders(ctx context.Context) error { return s.postSenders(ctx, false) }

func (s *Service) postSenders(ctx context.Context, evenIfSame bool) error {
	settings, err := s.Account.MailSettings()
	if err != nil {
		return err
	}
	var lists mail.Senders
	var last sendersRecord
	err = s.Account.View(func(tx *home.Tx) error {
		lists, last = senderLists(tx), postedSenders.Get(tx)
		return nil
	})
	next := sendersRecord{Digest: outbox.ShortID(fmt.Sprint(settings.Mailbox().URL, lists)), TS: signed.NextTS(s.Account.Now(), float64(last.TS))}
	if err != nil || (next.Digest == last.Digest && !evenIfSame) {
		return err
	}
	document, err := mail.SignSenders(s.Account.Key, next.TS, lists)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendersTimeout)
	defer cancel()
	switch err = s.Account.Client(settings).Relay(settings.Mailbox().URL).PostSenders(ctx, document); {
	case client.Code(err) == api.Rollback:
		// Another process has used that ts. The next try signs above it.
		next.Digest = ""
	case err != nil && !errors.Is(err, client.ErrNoSenderLists):
		return err
	}
	return s.Account.Update(func(tx *home.Tx) error {
		postedSenders.Put(tx, next)
		return nil
	})
}
