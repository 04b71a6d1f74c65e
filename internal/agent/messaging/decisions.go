package messaging

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/agent/messaging/devices"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A Decision is what the owner chose for a DID, once it is in force.
type Decision struct {
	contacts.Contact
	// Messages counts the messages that it delivered, dropped or deleted.
	Messages int `json:"messages"`
}

func (s *Service) decide(whom string, change func(*home.Tx, did.DID) (messages int, err error)) (d Decision, err error) {
	if _, err := s.Account.MailSettings(); err != nil {
		return d, err
	}
	id, err := s.Contacts.Resolve(whom)
	if err != nil {
		return d, err
	}
	err = s.Account.Update(func(tx *home.Tx) (err error) {
		d.Messages, err = change(tx, id)
		d.Contact = s.Contacts.Describe(home.GetPeer(tx, id))
		return err
	})
	s.changes.Announce(id)
	return d, err
}

// Approve makes a contact of a DID, and delivers what is held from it.
func (s *Service) Approve(whom, nickname string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, id did.DID) (int, error) { return s.approve(tx, id, nickname) })
}

func (s *Service) approve(tx *home.Tx, id did.DID, nickname string) (messages int, err error) {
	already := contacts.Is(tx, id, consent.Contact)
	if err := s.Contacts.Approve(tx, id, nickname); err != nil || already {
		return 0, err
	}
	conversation.Uncount(tx, id)
	held := s.Inbox.DeliverHeld(tx, id)
	return len(held), s.queueFinalReceipts(tx, held, mail.Delivered)
}

// Reject drops what is held from a DID, tells it so, and makes it a stranger.
func (s *Service) Reject(whom string) (Decision, error) { return s.decide(whom, s.reject) }

func (s *Service) reject(tx *home.Tx, id did.DID) (messages int, err error) {
	peer := home.GetPeer(tx, id)
	if peer.Standing == consent.Unknown || peer.Standing == consent.Blocked {
		return 0, fmt.Errorf("%s is neither pending nor a contact; see `relayd contact pending`", id)
	}
	held := s.dismiss(tx, consent.Unknown, id)
	return len(held), s.queueFinalReceipts(tx, held, mail.Rejected)
}

// A Rejection is what [Service.RejectAll] did.
type Rejection struct {
	Strangers int `json:"strangers"`
	Messages  int `json:"messages"`
}

// RejectAll rejects every stranger who waits. It also drops those whom the "gate"
// policy let in and who have no conversation, since they only take up room.
func (s *Service) RejectAll() (all Rejection, err error) {
	if _, err := s.Account.MailSettings(); err != nil {
		return all, err
	}
	err = s.Account.Update(func(tx *home.Tx) error {
		strangers := slices.Collect(contacts.With(tx, consent.Pending))
		for id := range contacts.With(tx, consent.Connected) {
			if len(conversation.Read(tx, conversation.Query{Peer: id, Limit: 1}).Messages) == 0 {
				strangers = append(strangers, id)
			}
		}
		held := s.dismiss(tx, consent.Unknown, strangers...)
		all = Rejection{Strangers: len(strangers), Messages: len(held)}
		return s.queueFinalReceipts(tx, held, mail.Rejected)
	})
	return all, err
}

// Block drops what is held from a DID and all that it sends later, with no answer.
// What has not yet gone to it is given up.
func (s *Service) Block(whom string) (Decision, error) { return s.decide(whom, s.block) }

func (s *Service) block(tx *home.Tx, id did.DID) (messages int, err error) {
	s.Outbox.GiveUp(tx, id, "you blocked the recipient")
	return len(s.dismiss(tx, consent.Blocked, id)), nil
}

// Unblock makes a stranger of a blocked DID.
func (s *Service) Unblock(whom string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, id did.DID) (int, error) {
		if !contacts.Is(tx, id, consent.Blocked) {
			return 0, fmt.Errorf("%s is not blocked; see `relayd contact list`", id)
		}
		return len(s.dismiss(tx, consent.Unknown, id)), nil
	})
}

// Rename gives a known DID a nickname, or with an empty one takes it away.
func (s *Service) Rename(whom, nickname string) (Decision, error) {
	return s.decide(whom, func(tx *home.Tx, id did.DID) (int, error) {
		return 0, contacts.Rename(tx, home.GetPeer(tx, id), nickname)
	})
}

// Forget deletes the conversation with a DID, and erases it from the database file.
// A contact stays a contact, and a stranger who waits is rejected.
func (s *Service) Forget(whom string) (Decision, error) {
	d, err := s.decide(whom, func(tx *home.Tx, id did.DID) (held int, err error) {
		if contacts.Is(tx, id, consent.Pending) {
			held, err = s.reject(tx, id)
		}
		return held + conversation.Forget(tx, id), err
	})
	if err != nil {
		return d, err
	}
	return d, s.Account.EraseDeleted()
}

// dismiss makes peers unknown or blocked, and returns the held mail that it dropped.
func (s *Service) dismiss(tx *home.Tx, standing consent.Standing, ids ...did.DID) (held []inbox.Message) {
	s.Contacts.Demote(tx, standing, ids...)
	for _, id := range ids {
		held = append(held, inbox.RejectHeld(tx, id)...)
	}
	return held
}

// queueFinalReceipts queues the second receipt of messages that were held.
func (s *Service) queueFinalReceipts(tx *home.Tx, held []inbox.Message, d mail.Disposition) error {
	for _, m := range held {
		id, err := jsontext.AppendQuote(nil, m.MessageID)
		if err != nil {
			return err
		}
		answer, err := s.answer(m.Metadata.From, id, m.Message, inbox.Outcome{Disposition: d})
		if err != nil {
			return err
		}
		s.Outbox.QueueAnswer(tx, answer)
	}
	return nil
}

// deviceActions are the decisions that a linked device may make, and its sending.
func (s *Service) deviceActions() devices.Actions {
	withoutCount := func(change func(*home.Tx, did.DID) (int, error)) func(*home.Tx, did.DID) error {
		return func(tx *home.Tx, id did.DID) error {
			_, err := change(tx, id)
			return err
		}
	}
	return devices.Actions{
		Approve: withoutCount(func(tx *home.Tx, id did.DID) (int, error) { return s.approve(tx, id, "") }),
		Reject:  withoutCount(s.reject), Block: withoutCount(s.block),
		Send: func(tx *home.Tx, to did.DID, c outbox.Content) (string, error) {
			d := Draft{Text: c.Text, ContextID: c.ContextID, ReplyTo: c.ReplyTo, Files: c.Files, ByOwner: true}
			// The batch's transaction is kept even if this fails, so these checks come
			// before the recipient is approved.
			if err := c.Check(); err != nil {
				return "", err
			}
			if c.Files != nil {
				if err := contacts.CheckTakesAttachments(home.GetPeer(tx, to)); err != nil {
					return "", err
				}
			}
			out, err := s.queue(tx, mail.MethodSend, to, d, introduction{})
			return out.Message.MessageID, err
		},
	}
}
