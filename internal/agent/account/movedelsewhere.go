package account

import (
	"context"
	"fmt"

	"relayd/internal/agent/home"
	"relayd/internal/wire/card"
)

// A MovedElsewhereError means that another home of the identity has moved its
// mailbox. A card signed here would name the old mailbox, and so undo the move.
type MovedElsewhereError struct {
	// From is the mailbox that this home knows, and To the one in the relay's card.
	From, To string
}

func (e *MovedElsewhereError) Error() string {
	return fmt.Sprintf("another home has moved this identity's mailbox to %.200q, and a card from here would undo that. "+
		"Work in that home, or run `relayd move` here with the new relay's URL; `relayd move %s` brings the mailbox back", e.To, e.From)
}

// checkNotMovedElsewhere compares the card that the mailbox's relay holds with
// the settings. A relay that gives no card proves nothing, so that is no error.
func (a *Account) checkNotMovedElsewhere(ctx context.Context, s home.Settings) error {
	if s.NewMailbox {
		return nil
	}
	mailbox := s.Mailbox()
	held, err := a.Base.TrustedRelay(mailbox.URL).Card(ctx, a.DID())
	if err != nil || namesMailbox(held.Card(), mailbox) {
		return nil //nolint:nilerr // Posting the card reports a relay that is down.
	}
	// The relay may have a new peer ID, which another home has already put in the card.
	if fresh, err := a.relayInfo(ctx, mailbox.URL); err == nil && namesMailbox(held.Card(), fresh) {
		return nil
	}
	return &MovedElsewhereError{From: mailbox.URL, To: held.Card().Relay}
}

// namesMailbox goes by the peer ID where there is one, since the relays of a
// mesh may share one gateway's address.
func namesMailbox(c card.Card, mailbox home.Relay) bool {
	if c.RelayPeer != "" && mailbox.PeerID != "" {
		return c.RelayPeer == mailbox.PeerID
	}
	return c.Relay == mailbox.Address()
}
