package messaging

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A Decision is what the owner chose for a DID, once it is in force.
type Decision struct {
	contacts.Contact
	// Messages counts the held messages that it delivered or dropped.
	Messages int `json:"messages"`
}

func (s *Service) decide(whom string, change func(*home.Tx, home.Peer) (messages int, err error)) (d Decision, err error) {
	if _, err := s.Account.MailSettings(); err != nil {
		return d, err
	}
	id, err := s.Contacts.Resolve(whom)
	if err != nil {
		return d, err
	}
	err = s.Account.Update(func(tx *home.Tx) (err error) {
		d.Messages, err = change(tx, home.GetPeer(tx, id))
		d.Contact = s.Contacts.Describe(home.GetPeer(tx, id))
		return err
	})
	s.changes.Announce(id)
	return d, err
}

// Approve makes a contact of a DID, and delivers what is held from it.
func (s *Service) Approve(whom, nickname string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) { return s.approve(tx, peer.DID, nickname) })
}

func (s *Service) approve(tx *home.Tx, id did.DID, nickname string) (messages int, err error) {
	if err := s.Contacts.Approve(tx, id, nickname); err != nil {
		return 0, err
	}
	held := inbox.DeliverHeld(tx, id)
	return len(held), s.queueFinalReceipts(tx, held, mail.Delivered)
}

// Reject drops what is held from a DID, tells it so, and makes it a stranger.
func (s *Service) Reject(whom string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		if peer.Standing == consent.Unknown || peer.Standing == consent.Blocked {
			return 0, fmt.Errorf("%s is neither pending nor a contact; see `relayd contact pending`", peer.DID)
		}
		held := s.dismiss(tx, peer, consent.Unknown)
		return len(held), s.queueFinalReceipts(tx, held, mail.Rejected)
	})
}

// Block drops what is held from a DID and all that it sends later, with no answer.
// What has not yet gone to it is given up.
func (s *Service) Block(whom string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		s.Outbox.GiveUp(tx, peer.DID, "you blocked the recipient")
		return len(s.dismiss(tx, peer, consent.Blocked)), nil
	})
}

// Unblock makes a stranger of a blocked DID.
func (s *Service) Unblock(whom string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		if peer.Standing != consent.Blocked {
			return 0, fmt.Errorf("%s is not blocked; see `relayd contact list`", peer.DID)
		}
		return len(s.dismiss(tx, peer, consent.Unknown)), nil
	})
}

// Rename gives a known DID a nickname, or with an empty one takes it away.
func (s *Service) Rename(whom, nickname string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		return 0, contacts.Rename(tx, peer, nickname)
	})
}

// dismiss makes a peer unknown or blocked, and returns the held mail that it dropped.
func (s *Service) dismiss(tx *home.Tx, peer home.Peer, standing consent.Standing) []mail.Message {
	s.Contacts.Demote(tx, peer, standing)
	return inbox.RejectHeld(tx, peer.DID)
}

// queueFinalReceipts queues the second receipt of messages that were held.
func (s *Service) queueFinalReceipts(tx *home.Tx, held []mail.Message, d mail.Disposition) error {
	for _, m := range held {
		id, err := jsontext.AppendQuote(nil, m.MessageID)
		if err == nil {
			err = s.queueAnswer(tx, m.Metadata.From, id, inbox.Request{Message: m}, inbox.Outcome{Disposition: d})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
