package home

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// The records of mail. They stay in their home.
var (
	// Inbox is keyed by [SeqKey], in the order of delivery.
	Inbox = Table[mail.Message]{"inbox"}
	// Held is keyed by PeerKey(sender, SeqKey).
	Held = Table[mail.Message]{"held"}
	// Seen is keyed by PeerKey(sender, messageId).
	Seen = Table[Sighting]{"seen"}
	// Answers is keyed by PeerKey(recipient, item ID).
	Answers = Table[Answer]{"answers"}

	// Outbox is keyed by [SeqKey].
	Outbox = Table[Outgoing]{"outbox"}
	// OutboxIDs gives the Seq at PeerKey(recipient, messageId).
	OutboxIDs = Table[uint64]{"outbox_ids"}
	// Schedule has the outbox's unfinished part, at PeerKey(recipient, SeqKey).
	Schedule = Table[Attempt]{"schedule"}

	// Upkeep is where the recurring work has got to.
	Upkeep = Cell[Progress]{"upkeep"}
)

// PeerKey is a key among those of one DID. With no rest it is their prefix.
func PeerKey(peer did.DID, rest string) string { return peer.String() + " " + rest }

// A Sighting is a request that was accepted, kept so that it is accepted once.
type Sighting struct {
	Digest      string           `json:"digest"`
	Disposition mail.Disposition `json:"fate"`
	// Signed is the request's timestamp.
	Signed time.Time `json:"signed"`
}

// Progress is the record of [Upkeep].
type Progress struct {
	// Swept is when old strangers and sightings were last removed.
	Swept time.Time `json:"swept,omitzero"`
	// Forgotten is the newest timestamp among the sightings removed. Nothing that
	// old is accepted again, even if the clock is set back.
	Forgotten time.Time `json:"forgotten,omitzero"`
	// Handled is the last of the inbox that a program was given, or nil if none has run.
	Handled *uint64 `json:"handled,omitzero"`
}

// A Status is how far an outgoing message has got.
type Status string

// The statuses. Only a recipient's word gives OnHold, Delivered or Rejected.
const (
	Unsent    Status = "unsent"
	Queued    Status = "queued"
	OnHold    Status = "held"
	Delivered Status = "delivered"
	Rejected  Status = "rejected"
	Expired   Status = "expired"
)

// Final reports whether nothing is left to send.
func (s Status) Final() bool { return s == Delivered || s == Rejected || s == Expired }

// An Outgoing is a request of ours: a message, or a trust query.
type Outgoing struct {
	Seq     uint64       `json:"seq"`
	Method  string       `json:"method"`
	Message mail.Message `json:"message"`
	Status  Status       `json:"status"`
	// Trouble is why it was last left unsent.
	Trouble string `json:"trouble,omitempty"`
	// Code is the recipient's refusal, and GrantCode that of the redeem before it.
	Code      mail.Code      `json:"code,omitzero"`
	GrantCode mail.Code      `json:"grant_code,omitzero"`
	Receipt   jsontext.Value `json:"receipt,omitzero"`
	// Result is the answer to a trust query.
	Result string `json:"result,omitempty"`

	// GID is a grant that was given for it, in place of the one in the card.
	GID string `json:"gid,omitempty"`
	// Introduce is set when it must follow a redeem.
	Introduce bool `json:"introduce,omitzero"`
	// Exposed is set once anyone may have taken it, so it is never signed again.
	Exposed bool `json:"exposed,omitzero"`
	// InboxWas is where the inbox ended when it was written.
	InboxWas uint64 `json:"inbox_was,omitzero"`
}

// To is the recipient.
func (o Outgoing) To() did.DID { return o.Message.Metadata.To }

// An Attempt says when an [Outgoing] is next sent.
type Attempt struct {
	To     did.DID `json:"to"`
	Seq    uint64  `json:"seq"`
	Status Status  `json:"status"`
	Retry
}

// An Answer is a response that waits to be sent over the relays.
type Answer struct {
	To    did.DID        `json:"to"`
	ID    string         `json:"id"`
	Frame jsontext.Value `json:"frame"`
	// Route is for a sender who was refused, and so is not among the peers.
	Route Route `json:"route,omitzero"`
	Retry
}

// A Retry is a back-off.
type Retry struct {
	// Next is zero when it is due at once.
	Next time.Time `json:"next,omitzero"`
	// Pause is the seconds that led up to Next.
	Pause   int64     `json:"pause,omitzero"`
	Expires time.Time `json:"expires"`
}

// Due reports whether the pause is over, or the clock was set back past its start.
func (r Retry) Due(now time.Time) bool {
	return !now.Before(r.Next) || r.Next.Sub(now) > time.Duration(r.Pause+1)*time.Second
}

// Later doubles the pause, within bounds.
func (r *Retry) Later(now time.Time, least, most time.Duration) {
	pause := max(min(2*time.Duration(r.Pause)*time.Second, most), least)
	r.Next, r.Pause = now.Add(pause).UTC(), int64(pause/time.Second)
}

// Reset makes it due at once, and starts the doubling over.
func (r *Retry) Reset() { r.Next, r.Pause = time.Time{}, 0 }
