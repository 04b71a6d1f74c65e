package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// sendTimeout leaves time for a door to fail and a relay to be tried.
const sendTimeout = time.Minute

// A Draft is a message to send.
type Draft struct {
	// To is a DID, a zKey, a gateway URL or a nickname.
	To   string
	Text string
	// Connect is empty, or the JSON of a grant or a card, or the URL of one.
	Connect string
	// ByOwner says that the owner typed all this. Then its URLs are trusted, and
	// writing to a stranger approves it.
	ByOwner bool
	// Nickname, if any, is given to the recipient.
	Nickname string
}

// Send puts a message in the outbox and tries to send it. With an error it is
// not in the outbox; otherwise its status says how far it got.
func (s *Service) Send(ctx context.Context, d Draft) (outbox.Sent, error) {
	if err := mail.CheckText(d.Text); err != nil {
		return outbox.Sent{}, err
	}
	return s.request(ctx, mail.MethodSend, d)
}

func (s *Service) request(ctx context.Context, method string, d Draft) (outbox.Sent, error) {
	settings, err := s.Account.MailSettings()
	if err != nil {
		return outbox.Sent{}, err
	}
	to, err := s.Contacts.Address(d.To)
	if err != nil {
		return outbox.Sent{}, err
	}
	intro, err := s.introduce(ctx, settings, to, d)
	if err != nil {
		return outbox.Sent{}, err
	}
	m, err := mail.NewMessage(to.DID, mail.NewID(), new(mail.NewID()), d.Text).Signed(s.Account.Key, s.Account.Now())
	if err != nil {
		return outbox.Sent{}, err
	}
	out := outbox.Outgoing{Method: method, Message: m}
	err = s.Account.Update(func(tx *home.Tx) error {
		if err := s.admitRecipient(tx, to.DID, method, d); err != nil {
			return err
		}
		if intro.card != nil {
			s.Contacts.LearnCard(tx, intro.card)
		}
		if intro.grant != nil {
			grant, peer := intro.grant.Grant(), home.GetPeer(tx, to.DID)
			out.GID, peer.Route = grant.GID, cmp.Or(peer.Route, contacts.NewRoute(grant.URL, grant.Relay, grant.EncPub))
			home.PutPeer(tx, peer)
		}
		out.InboxWas = inbox.LastSeq(tx)
		return s.Outbox.Enqueue(tx, &out)
	})
	if err != nil {
		return outbox.Sent{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	var typed []string
	if d.ByOwner {
		typed = []string{to.Gateway, d.Connect}
	}
	// From here on the message is safe, and a failure only leaves it unsent.
	flushErr := s.Sender.FlushPeer(ctx, to.DID, typed...)
	sent, err := s.sent(out.Seq)
	if err != nil {
		sent = outbox.Describe(home.Peer{DID: to.DID}, out)
	}
	if err = cmp.Or(flushErr, err); err != nil && sent.Status == outbox.Unsent {
		sent.Reason = err.Error()
	}
	return sent, nil
}

// introduce gathers the recipient's grant and newest card. If no relay can be
// asked, that is left for when the message is sent.
func (s *Service) introduce(ctx context.Context, settings home.Settings, to client.Address, d Draft) (intro introduction, err error) {
	web, connect := s.Account.Client(settings), strings.TrimSpace(d.Connect)
	if d.ByOwner {
		web = web.Trusting(to.Gateway, connect)
	}
	peer, err := s.Contacts.Get(to.DID)
	if err != nil {
		return intro, err
	}
	if err := checkWritable(peer, d); err != nil {
		return intro, err
	}
	if connect != "" {
		if intro, err = s.readConnect(ctx, web, to.DID, connect); err != nil {
			return intro, err
		}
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
