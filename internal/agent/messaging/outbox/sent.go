package outbox

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A Sent is a message as its sender sees it.
type Sent struct {
	To        did.DID `json:"to"`
	Nickname  string  `json:"nickname,omitempty"`
	MessageID string  `json:"message_id"`
	ContextID string  `json:"context_id,omitempty"`
	ReplyTo   string  `json:"reply_to,omitempty"`
	Status    Status  `json:"status"`
	// Reason is why it is unsent, rejected or expired, and Code is the recipient's refusal.
	Reason      string            `json:"reason,omitempty"`
	Code        mail.Code         `json:"code,omitzero"`
	Text        string            `json:"text"`
	Time        time.Time         `json:"time"`
	Attachments []home.Attachment `json:"attachments,omitempty"`
	Data        jsontext.Value    `json:"data,omitzero"`
	// Receipt is the recipient's signed document, which has been verified.
	Receipt jsontext.Value `json:"receipt,omitzero"`
	// Seq is its number in the outbox, and Result is the answer to a trust query.
	Seq    uint64 `json:"-"`
	Result string `json:"-"`
}

// Describe is a request as its sender sees it.
func Describe(tx *home.Tx, to home.Peer, out Outgoing) Sent {
	sent := Sent{
		To: to.DID, Nickname: to.Nickname, MessageID: out.Message.MessageID, Status: out.Status, Reason: out.LastError, Code: out.Code,
		ContextID: out.Message.Context(), ReplyTo: out.Message.Metadata.ReplyTo, Attachments: out.Attachments(tx), Data: out.Data,
		Text: out.Message.Text(), Time: out.Message.Time(), Receipt: out.Receipt, Seq: out.Seq, Result: out.Result,
	}
	if sent.Code == mail.CodeIntroduction {
		sent.Code = cmp.Or(out.GrantCode, sent.Code)
	}
	switch {
	case sent.Code != 0:
		// The words are ours: the recipient's could say anything.
		sent.Reason = sent.Code.Err().Error()
	case sent.Status == Rejected:
		sent.Reason = "the recipient declined it"
	case sent.Status == Expired:
		sent.Reason = cmp.Or(sent.Reason, "no final receipt came in 30 days")
	}
	return sent
}

// Label names the recipient, always with its DID.
func (s Sent) Label() string { return home.Peer{DID: s.To, Nickname: s.Nickname}.Label() }

// Explain says what the status means.
func (s Sent) Explain() string {
	switch s.Status {
	case Queued:
		if s.Reason == waitingAtMirror {
			return "Queued: " + s.Reason + ". `relayd outbox` shows when it is delivered."
		}
		return "Queued in the recipient's mailbox. `relayd outbox` shows when it is delivered."
	case Held:
		return "Held until the recipient approves you. `relayd outbox` shows the decision."
	case Delivered:
		return "Delivered."
	case Unsent:
		return "Not sent yet: " + cmp.Or(s.Reason, "there was no time to try") +
			"\nIt stays in the outbox, so do not write it again: `relayd outbox` or a running `relayd agent` retries it."
	}
	return "Not delivered: " + s.Reason
}

// Err is nil for a message that has been taken and not refused.
func (s Sent) Err() error {
	if s.Status == Queued || s.Status == Held || s.Status == Delivered {
		return nil
	}
	return errors.New(s.Explain())
}

// List gives what was written, oldest first.
func (o *Outbox) List() ([]Sent, error) { return o.Latest(math.MaxInt) }

// Latest is [Outbox.List] for the last limit messages.
func (o *Outbox) Latest(limit int) ([]Sent, error) {
	return home.Read(o.account.Identity, func(tx *home.Tx) (list []Sent) {
		peerOf := contacts.Cache(tx)
		for _, out := range outgoing.Backward(tx, everyone, "") {
			if len(list) == limit {
				break
			}
			if out.Method == mail.MethodSend && out.Status != Inline {
				list = append(list, Describe(tx, peerOf(out.To()), out))
			}
		}
		slices.Reverse(list)
		return list
	})
}
