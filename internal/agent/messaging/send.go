package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// sendTimeout leaves time for a door to fail and a relay to be tried.
const sendTimeout = time.Minute

// A Draft is a message to send.
type Draft struct {
	// To is a DID, a zKey, a nickname, or the URL of a site or a door.
	To   string
	Text string
	// ContextID names the thread. Without it the message is in the thread of the one
	// that ReplyTo names, or else starts one.
	ContextID, ReplyTo string
	Files              []mail.File
	// Data is a JSON object, or nil.
	Data jsontext.Value
	// Connect is empty, or the JSON of a grant or a card, or the URL of one.
	Connect string
	// ByOwner says that the owner typed all this. Then its URLs are trusted, and
	// writing to a stranger approves it.
	ByOwner bool
	// Nickname, if any, is given to the recipient.
	Nickname string
}

func (d Draft) content() outbox.Content {
	return outbox.Content{Text: d.Text, ContextID: d.ContextID, ReplyTo: d.ReplyTo, Files: d.Files, Data: d.Data}
}

// Send puts a message in the outbox and tries to send it. With an error it is
// not in the outbox; otherwise its status says how far it got.
func (s *Service) Send(ctx context.Context, d Draft) (Sent, error) {
	if err := d.content().Check(); err != nil {
		return Sent{}, err
	}
	return s.request(ctx, mail.MethodSend, d)
}

func (s *Service) request(ctx context.Context, method string, d Draft) (Sent, error) {
	settings, err := s.Account.MailSettings()
	if err != nil {
		return Sent{}, err
	}
	to, err := s.Contacts.Address(d.To)
	if err != nil {
		return Sent{}, err
	}
	var typed []string
	if d.ByOwner {
		typed = []string{to.URL, d.Connect}
	}
	intro, err := s.introduce(ctx, settings, s.Account.Client(settings).Trusting(typed...), &to, d)
	if err != nil {
		return Sent{}, err
	}
	var out outbox.Outgoing
	var queued Sent
	err = s.Account.Update(func(tx *home.Tx) (err error) {
		out, err = s.queue(tx, method, to.DID, d, intro)
		queued.Sent = outbox.Describe(tx, home.GetPeer(tx, to.DID), out)
		return err
	})
	if err != nil {
		return Sent{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	// From here on the message is safe, and a failure only leaves it unsent.
	flushErr := s.Sender.FlushPeer(ctx, to.DID, typed...)
	sent, err := s.sent(out.Seq)
	if err != nil {
		sent = queued
	}
	if err = cmp.Or(flushErr, err); err != nil && sent.Status == outbox.Unsent {
		sent.Reason = err.Error()
	}
	return sent, nil
}

// queue signs a draft and puts it in the outbox, with what was learnt of its recipient.
func (s *Service) queue(tx *home.Tx, method string, to did.DID, d Draft, intro introduction) (out outbox.Outgoing, err error) {
	content := d.content()
	if content.ReplyTo != "" && content.ContextID == "" {
		asked, err := conversation.Find(tx, to, content.ReplyTo)
		if err != nil {
			return out, fmt.Errorf("%w; check the ID that it replies to, or name its context too", err)
		}
		content.ContextID = asked.ContextID
	}
	if out, err = s.Outbox.Sign(to, content); err != nil {
		return out, err
	}
	if err := s.admitRecipient(tx, to, method, d); err != nil {
		return out, err
	}
	if intro.card != nil {
		s.Contacts.LearnCard(tx, intro.card)
	}
	if intro.grant != nil {
		grant, peer := intro.grant.Grant(), home.GetPeer(tx, to)
		out.GID, peer.Route = grant.GID, cmp.Or(peer.Route, contacts.NewRoute(grant.URL, grant.Relay, grant.EncPub))
		home.PutPeer(tx, peer)
	}
	out.Method, out.InboxWas = method, inbox.LastSeq(tx)
	err = s.Outbox.Enqueue(tx, &out, content.Attached())
	return out, err
}

// introduce gathers the recipient's grant and newest card, and its DID if to is a
// plain URL. If no relay can be asked, the card is left for when the message is sent.
func (s *Service) introduce(ctx context.Context, settings home.Settings, web *client.Client, to *client.Address, d Draft) (intro introduction, err error) {
	if to.DID.IsZero() {
		if intro, err = s.readConnect(ctx, web, did.DID{}, to.URL); err != nil {
			return intro, err
		}
		to.DID = intro.did
	}
	peer, err := s.Contacts.Get(to.DID)
	if err != nil {
		return intro, err
	}
	if err := checkWritable(peer, d); err != nil {
		return intro, err
	}
	if connect := strings.TrimSpace(d.Connect); connect != "" {
		given, err := s.readConnect(ctx, web, to.DID, connect)
		if err != nil {
			return intro, err
		}
		intro.card, intro.grant = cmp.Or(given.card, intro.card), given.grant
	}
	if intro.grant != nil {
		grant := intro.grant.Grant()
		peer.Route = cmp.Or(peer.Route, contacts.NewRoute(grant.URL, grant.Relay, grant.EncPub))
	}
	found, err := contacts.LookUp(ctx, web, to.DID, slices.Concat([]string{to.Gateway}, settings.RelayURLs(), []string{peer.Route.Relay})...)
	hopeless := errors.Is(err, contacts.ErrUnknownDID) || errors.Is(err, client.ErrPrivate)
	switch {
	case err == nil && (intro.card == nil || found.Version().Compare(intro.card.Version()) > 0):
		intro.card = found
	case hopeless && intro.card == nil && peer.Route == (home.Route{}):
		return intro, err
	}
	return intro, nil
}

func checkWritable(peer home.Peer, d Draft) error {
	switch {
	case peer.Standing == consent.Blocked:
		return fmt.Errorf("%s is blocked; its owner's `relayd contact unblock` undoes that", peer.DID)
	case peer.Standing == consent.Pending && !d.ByOwner:
		return fmt.Errorf("%s is a pending stranger; only the owner can answer it, after `relayd contact pending` and `relayd contact approve`", peer.DID)
	}
	return nil
}

// admitRecipient makes a contact of whoever the owner writes to, or this side
// writes to first.
func (s *Service) admitRecipient(tx *home.Tx, to did.DID, method string, d Draft) error {
	peer := home.GetPeer(tx, to)
	if err := checkWritable(peer, d); err != nil {
		return err
	}
	if method == mail.MethodSend && (d.ByOwner || peer.Standing == consent.Unknown) {
		_, err := s.approve(tx, to, d.Nickname)
		return err
	}
	if peer.Standing == consent.Unknown {
		peer.Since = s.Account.Now().UTC()
		home.PutPeer(tx, peer)
	}
	return nil
}
