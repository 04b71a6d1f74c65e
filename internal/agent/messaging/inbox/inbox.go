// Package inbox decides on incoming requests under the owner's consent rules, and
// keeps the messages that it accepts. It does no network I/O. Start at
// [Inbox.Verify] and [Inbox.Receive]; [Inbox.Read] lists what was delivered.
package inbox

import (
	"cmp"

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
	delivered = home.NewTable[mail.Message]("inbox")
	// held is keyed by PeerKey(sender, SeqKey).
	held = home.NewTable[mail.Message]("held")
)

// LastSeq is the number of the message that was delivered last.
func LastSeq(tx *home.Tx) uint64 { return delivered.Last(tx) }

// Get returns the delivered message with a number.
func Get(tx *home.Tx, seq uint64) (mail.Message, bool) { return delivered.Get(tx, home.SeqKey(seq)) }

func deliver(tx *home.Tx, m mail.Message) (seq uint64) {
	seq = delivered.Next(tx)
	delivered.Put(tx, home.SeqKey(seq), m)
	return seq
}

// ReplyTo finds, among the messages after since, the text of the reply to one of
// ours: the answer that names it, or else the first message that its recipient has
// written unprompted.
func ReplyTo(tx *home.Tx, asked mail.Message, since uint64) (text string) {
	for _, m := range delivered.After(tx, since) {
		switch {
		case m.Metadata.From != asked.Metadata.To || m.MessageID == asked.MessageID:
		case m.Metadata.ReplyTo == asked.MessageID:
			return m.Text()
		case m.Metadata.ReplyTo == "":
			text = cmp.Or(text, m.Text())
		}
	}
	return text
}
