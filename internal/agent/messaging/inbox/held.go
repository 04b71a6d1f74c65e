package inbox

import (
	"slices"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// Held lists what is held from a DID, in order.
func Held(tx *home.Tx, from did.DID) []Message { return held.All(tx, home.PeerKey(from, "")) }

// DeliverHeld moves what is held from a DID to the inbox, and returns it in order.
func (in *Inbox) DeliverHeld(tx *home.Tx, from did.DID) []Message {
	messages := takeHeld(tx, from, mail.Delivered)
	for _, m := range messages {
		// Its time in the inbox starts now, or it could be deleted as old before it is read.
		m.Accepted = in.account.Now().UTC()
		deliver(tx, m)
	}
	return messages
}

// RejectHeld drops what is held from a DID, and returns it in order.
func RejectHeld(tx *home.Tx, from did.DID) []Message {
	messages := takeHeld(tx, from, mail.Rejected)
	for _, m := range messages {
		m.Delete(tx)
		held.Next(tx) // This raises the [Revision].
	}
	return messages
}

func takeHeld(tx *home.Tx, from did.DID, d mail.Disposition) (messages []Message) {
	for key, m := range held.Scan(tx, home.PeerKey(from, "")) {
		held.Delete(tx, key)
		uncount(tx, &m)
		markSeen(tx, m.Message, d)
		messages = append(messages, m)
	}
	return messages
}

// A Stranger waits for the owner's decision.
type Stranger struct {
	contacts.Contact
	Messages []Received `json:"messages"`
}

// Pending lists the strangers who wait, longest first, with their held mail.
func (in *Inbox) Pending() ([]Stranger, error) {
	return home.Read(in.account.Identity, func(tx *home.Tx) (list []Stranger) {
		for id := range home.PeersWith(tx, consent.Pending) {
			peer := home.GetPeer(tx, id)
			stranger := Stranger{Contact: in.contacts.Describe(peer)}
			for _, m := range Held(tx, id) {
				stranger.Messages = append(stranger.Messages, Describe(tx, peer, 0, m))
			}
			list = append(list, stranger)
		}
		slices.SortStableFunc(list, func(a, b Stranger) int { return a.Since.Compare(b.Since) })
		return list
	})
}
