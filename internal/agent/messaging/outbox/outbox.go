// Package outbox keeps what an identity has written, and sends it until a receipt
// comes. [Outbox.Enqueue] stores a request, a [Sender] takes it to the recipient's
// door or mailbox, and [Outbox.ApplyResponse] records the answer. The receipts
// that we owe to others wait here too: see [Outbox.QueueAnswer].
package outbox

import (
	"errors"
	"fmt"
	"time"

	"relayd/internal/agent/account"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	// MaxWaiting bounds the messages to one recipient that lack a final receipt.
	MaxWaiting = 2000
	// queryLife is how long a trust query is worth sending.
	queryLife = time.Hour
)

// ErrFull is wrapped when a recipient has [MaxWaiting] unfinished messages.
var ErrFull = errors.New("the outbox is full")

// An Outbox is what one account has written. It is safe for concurrent use.
type Outbox struct{ account *account.Account }

// New returns the outbox of an account.
func New(a *account.Account) *Outbox { return &Outbox{a} }

// Enqueue adds out to the outbox, and gives it its Seq.
func (o *Outbox) Enqueue(tx *home.Tx, out *Outgoing) error {
	if schedule.Count(tx, home.PeerKey(out.To(), "")) >= MaxWaiting {
		return fmt.Errorf("%w: %d messages to %s have no receipt yet; wait until it has fetched them", ErrFull, MaxWaiting, out.To())
	}
	life := mail.MaxAge
	if out.Method == mail.MethodTrust {
		life = queryLife
	}
	out.Seq, out.Status = outgoing.Next(tx), Unsent
	outgoing.Put(tx, home.SeqKey(out.Seq), *out)
	seqByID.Put(tx, home.PeerKey(out.To(), out.Message.MessageID), out.Seq)
	schedule.Put(tx, scheduleKey(*out), Attempt{
		To: out.To(), Seq: out.Seq, Status: Unsent, Retry: Retry{Expires: o.account.Now().Add(life).UTC()},
	})
	return nil
}

// Get returns the request with a number.
func Get(tx *home.Tx, seq uint64) (Outgoing, bool) { return outgoing.Get(tx, home.SeqKey(seq)) }

func find(tx *home.Tx, to did.DID, messageID string) (Outgoing, bool) {
	seq, _ := seqByID.Get(tx, home.PeerKey(to, messageID))
	return Get(tx, seq)
}

// GiveUp stops sending anything to a DID. Its unfinished messages expire with reason.
func (o *Outbox) GiveUp(tx *home.Tx, to did.DID, reason string) {
	for key := range answers.Scan(tx, home.PeerKey(to, "")) {
		answers.Delete(tx, key)
	}
	for _, attempt := range schedule.Scan(tx, home.PeerKey(to, "")) {
		out, _ := Get(tx, attempt.Seq)
		out.Status, out.LastError = Expired, reason
		o.put(tx, out)
	}
}

// Expire gives up the messages that have gone too long without a final receipt.
func (o *Outbox) Expire(tx *home.Tx) {
	for _, attempt := range schedule.Scan(tx, "") {
		if o.account.Now().After(attempt.Expires) {
			out, _ := outgoing.Get(tx, home.SeqKey(attempt.Seq))
			out.Status = Expired
			o.put(tx, out)
		}
	}
}
