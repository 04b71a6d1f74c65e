// Package inbox decides on incoming requests under the owner's consent rules, and
// keeps the messages that it accepts. It does no network I/O. Start at
// [Inbox.Verify] and [Inbox.Receive]; [Inbox.Read] lists what was delivered.
package inbox

import (
	"cmp"
	"iter"
	"time"

	"relayd/internal/agent/account"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/mail"
)

// An Inbox receives for one account. It is safe for concurrent use.
type Inbox struct {
	account  *account.Account
	contacts *contacts.Book
}

// New returns the inbox of an account.
func New(a *account.Account, book *contacts.Book) *Inbox { return &Inbox{account: a, contacts: book} }

var (
	// delivered is keyed by SeqKey, in the order of delivery.
	delivered = home.NewTable[Message]("inbox")
	// held is keyed by PeerKey(sender, SeqKey).
	held = home.NewTable[Message]("held")
	// strangerBytes is the sum of every message's Counted.
	strangerBytes = home.NewCell[int]("stranger_bytes")
)

// A Message is an accepted message as it is stored.
type Message struct {
	mail.Message
	home.Attached
	// Accepted is when it was delivered or, until then, held. A record of format 1 has none.
	Accepted time.Time `json:"accepted,omitzero"`
	// Counted is what it takes of [consent.MaxStrangerBytes].
	Counted int `json:"counted,omitzero"`
}

// Unsigned reports whether the message is a walk-in, which has no sender.
func (m Message) Unsigned() bool { return m.Metadata.From.IsZero() }

// Arrival is when the message was accepted or, if that is not known, was written.
func (m Message) Arrival() time.Time { return cmp.Or(m.Accepted, m.Time()) }

// LastSeq is the number of the message that was delivered last.
func LastSeq(tx *home.Tx) uint64 { return delivered.Last(tx) }

// Revision grows whenever a message is delivered, held or rejected.
func Revision(tx *home.Tx) uint64 { return delivered.Last(tx) + held.Last(tx) }

// Get returns the delivered message with a number.
func Get(tx *home.Tx, seq uint64) (Message, bool) { return delivered.Get(tx, home.SeqKey(seq)) }

// After yields the delivered messages after a number. The loop may delete them.
func After(tx *home.Tx, seq uint64) iter.Seq2[uint64, Message] {
	return home.BySeq(delivered.After(tx, seq))
}

func deliver(tx *home.Tx, m Message) (seq uint64) {
	seq = delivered.Next(tx)
	delivered.Put(tx, home.SeqKey(seq), m)
	return seq
}

// Delete removes a delivered message and its attachments.
func Delete(tx *home.Tx, seq uint64) {
	m, _ := Get(tx, seq)
	uncount(tx, &m)
	m.Delete(tx)
	delivered.Delete(tx, home.SeqKey(seq))
}

// Uncount stops counting a delivered message against the strangers' storage.
func Uncount(tx *home.Tx, seq uint64) {
	if m, _ := Get(tx, seq); m.Counted > 0 {
		uncount(tx, &m)
		delivered.Put(tx, home.SeqKey(seq), m)
	}
}

func uncount(tx *home.Tx, m *Message) {
	if m.Counted > 0 {
		strangerBytes.Put(tx, strangerBytes.Get(tx)-m.Counted)
		m.Counted = 0
	}
}

// ReplyTo finds the reply to one of our messages among those delivered after since.
// That is the answer that names it, or else the first message that its recipient has
// written unprompted. With sameContext, such a message must be in its context too.
func ReplyTo(tx *home.Tx, asked mail.Message, since uint64, sameContext bool) (reply *Received) {
	peer := home.GetPeer(tx, asked.Metadata.To)
	for seq, m := range After(tx, since) {
		switch {
		case m.Metadata.From != peer.DID || m.MessageID == asked.MessageID:
		case m.Metadata.ReplyTo == asked.MessageID:
			return new(Describe(tx, peer, seq, m))
		case reply == nil && m.Metadata.ReplyTo == "" && (!sameContext || m.Context() == asked.Context()):
			reply = new(Describe(tx, peer, seq, m))
		}
	}
	return reply
}
