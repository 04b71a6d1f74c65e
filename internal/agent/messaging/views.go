package messaging

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/account"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A Received is a message as its recipient sees it.
type Received struct {
	// Seq is its place in the inbox, and zero while it is held.
	Seq  uint64  `json:"seq,omitzero"`
	From did.DID `json:"from"`
	// Nickname is the owner's name for the sender, and Name is the sender's claim.
	Nickname  string    `json:"nickname,omitempty"`
	Name      string    `json:"name,omitempty"`
	Text      string    `json:"text"`
	MessageID string    `json:"message_id"`
	ReplyTo   string    `json:"reply_to,omitempty"`
	Time      time.Time `json:"time"`
}

// Label names the sender, always with its DID.
func (r Received) Label() string {
	return home.Peer{DID: r.From, Nickname: r.Nickname, Name: r.Name}.Label()
}

func receivedOf(from home.Peer, seq uint64, m mail.Message) Received {
	return Received{
		Seq: seq, From: from.DID, Nickname: from.Nickname, Name: from.Name,
		Text: m.Text(), MessageID: m.MessageID, ReplyTo: m.Metadata.ReplyTo, Time: m.Time(),
	}
}

// An Inbox is a stretch of delivered mail.
type Inbox struct {
	Messages []Received `json:"messages"`
	// Cursor is the since that continues after Messages, and More says that it would give some now.
	Cursor uint64 `json:"cursor"`
	More   bool   `json:"more"`
	// Pending counts the strangers who wait for the owner.
	Pending int `json:"pending"`
	// Note is what the owner should know of the card's grant.
	Note string `json:"note,omitempty"`
}

// Inbox returns up to limit messages after the cursor since, or with no limit all.
func (c *Channel) Inbox(since uint64, limit int) (Inbox, error) {
	return home.Read(c.Identity, func(tx *home.Tx) Inbox {
		box := Inbox{
			Messages: []Received{}, Cursor: min(since, home.Inbox.Last(tx)),
			Pending: home.Standings.Count(tx, home.StandingKey(consent.Pending)), Note: c.GrantNote(tx),
		}
		peerOf := peerCache(tx)
		for key, m := range home.Inbox.After(tx, since) {
			if box.More = limit > 0 && len(box.Messages) == limit; box.More {
				break
			}
			box.Cursor = home.KeySeq(key)
			box.Messages = append(box.Messages, receivedOf(peerOf(m.Metadata.From), box.Cursor, m))
		}
		return box
	})
}

// LastReceived is the cursor at the end of the inbox.
func (c *Channel) LastReceived() (uint64, error) { return home.Read(c.Identity, home.Inbox.Last) }

func peerCache(tx *home.Tx) func(did.DID) home.Peer {
	peers := map[did.DID]home.Peer{}
	return func(id did.DID) home.Peer {
		if _, found := peers[id]; !found {
			peers[id] = home.GetPeer(tx, id)
		}
		return peers[id]
	}
}

// A Sent is a message as its sender sees it.
type Sent struct {
	To        did.DID     `json:"to"`
	Nickname  string      `json:"nickname,omitempty"`
	MessageID string      `json:"message_id"`
	Status    home.Status `json:"status"`
	// Reason is why it is unsent, rejected or expired, and Code is the recipient's refusal.
	Reason string    `json:"reason,omitempty"`
	Code   mail.Code `json:"code,omitzero"`
	Text   string    `json:"text"`
	Time   time.Time `json:"time"`
	// Receipt is the recipient's signed document, which has been verified.
	Receipt jsontext.Value `json:"receipt,omitzero"`
	// Reply is set by [Channel.Send] and [Channel.Await] alone.
	Reply string `json:"reply,omitempty"`

	seq    uint64
	result string
}

func sentOf(to home.Peer, out home.Outgoing) Sent {
	sent := Sent{
		To: to.DID, Nickname: to.Nickname, MessageID: out.Message.MessageID, Status: out.Status, Reason: out.Trouble, Code: out.Code,
		Text: out.Message.Text(), Time: out.Message.Time(), Receipt: out.Receipt, seq: out.Seq, result: out.Result,
	}
	if sent.Code == mail.CodeIntroduction {
		sent.Code = cmp.Or(out.GrantCode, sent.Code)
	}
	switch {
	case sent.Code != 0:
		// The words are ours: the recipient's could say anything.
		sent.Reason = sent.Code.Err().Error()
	case sent.Status == home.Rejected:
		sent.Reason = "the recipient declined it"
	case sent.Status == home.Expired:
		sent.Reason = cmp.Or(sent.Reason, "no final receipt came in 30 days")
	}
	return sent
}

// Label names the recipient, always with its DID.
func (s Sent) Label() string { return home.Peer{DID: s.To, Nickname: s.Nickname}.Label() }

// Explain says what the status means.
func (s Sent) Explain() string {
	switch s.Status {
	case home.Queued:
		return "Queued in the recipient's mailbox. `relayd outbox` shows when it is delivered."
	case home.OnHold:
		return "Held until the recipient approves you. `relayd outbox` shows the decision."
	case home.Delivered:
		return "Delivered."
	case home.Unsent:
		return "Not sent yet: " + cmp.Or(s.Reason, "there was no time to try") +
			"\nIt stays in the outbox, so do not write it again: `relayd outbox` or a running `relayd agent` retries it."
	}
	return "Not delivered: " + s.Reason
}

// Err is nil for a message that has been taken and not refused.
func (s Sent) Err() error {
	if s.Status == home.Queued || s.Status == home.OnHold || s.Status == home.Delivered {
		return nil
	}
	return errors.New(s.Explain())
}

// sent reads one message of the outbox, with its reply: the answer that names it,
// or else the first that the recipient has written since of its own accord.
func (c *Channel) sent(seq uint64) (Sent, error) {
	return home.Read(c.Identity, func(tx *home.Tx) Sent {
		out, _ := home.Outbox.Get(tx, home.SeqKey(seq))
		sent := sentOf(home.GetPeer(tx, out.To()), out)
		for _, m := range home.Inbox.After(tx, out.InboxWas) {
			switch {
			case m.Metadata.From != sent.To || m.MessageID == sent.MessageID:
			case m.Metadata.ReplyTo == sent.MessageID:
				sent.Reply = m.Text()
				return sent
			case m.Metadata.ReplyTo == "":
				sent.Reply = cmp.Or(sent.Reply, m.Text())
			}
		}
		return sent
	})
}

// Outbox lists what was written, oldest first.
func (c *Channel) Outbox() ([]Sent, error) {
	return home.Read(c.Identity, func(tx *home.Tx) (list []Sent) {
		peerOf := peerCache(tx)
		for _, out := range home.Outbox.Scan(tx, "") {
			if out.Method == mail.MethodSend {
				list = append(list, sentOf(peerOf(out.To()), out))
			}
		}
		return list
	})
}

// A Contact is a DID that has, or has just had, a standing.
type Contact struct {
	DID      did.DID          `json:"did"`
	Nickname string           `json:"nickname,omitempty"`
	Name     string           `json:"name,omitempty"`
	Standing consent.Standing `json:"standing"`
	Since    time.Time        `json:"since"`
	// Org is the membership in its card, if that is verified.
	Org *card.Membership `json:"org,omitzero"`
	// OrgUnverified is set when its card has a membership that fails.
	OrgUnverified bool `json:"org_unverified,omitzero"`
}

// Label names the contact, always with its DID.
func (c Contact) Label() string {
	return home.Peer{DID: c.DID, Nickname: c.Nickname, Name: c.Name}.Label()
}

func (c *Channel) contactOf(peer home.Peer) Contact {
	contact := Contact{
		DID: peer.DID, Nickname: peer.Nickname, Name: peer.Name,
		Standing: cmp.Or(peer.Standing, unknownWord), Since: peer.Since.Truncate(time.Second),
	}
	if v, err := card.Verify(peer.Card); err == nil && v.Card().Org != nil {
		contact.Org = account.VerifiedOrg(v.Card().Org, peer.DID, c.Now())
		contact.OrgUnverified = contact.Org == nil
	}
	return contact
}

// Contacts lists contacts, then strangers who were let in, then blocked DIDs.
func (c *Channel) Contacts() ([]Contact, error) {
	return home.Read(c.Identity, func(tx *home.Tx) (list []Contact) {
		for _, standing := range []consent.Standing{consent.Contact, consent.Connected, consent.Blocked} {
			for _, id := range home.Standings.Scan(tx, home.StandingKey(standing)) {
				list = append(list, c.contactOf(home.GetPeer(tx, id)))
			}
		}
		return list
	})
}

// A Stranger waits for the owner's word.
type Stranger struct {
	Contact
	Messages []Received `json:"messages"`
}

// Pending lists the strangers who wait, longest first, with their held mail.
func (c *Channel) Pending() ([]Stranger, error) {
	return home.Read(c.Identity, func(tx *home.Tx) (list []Stranger) {
		for _, id := range home.Standings.Scan(tx, home.StandingKey(consent.Pending)) {
			peer := home.GetPeer(tx, id)
			stranger := Stranger{Contact: c.contactOf(peer)}
			for _, m := range home.Held.Scan(tx, home.PeerKey(id, "")) {
				stranger.Messages = append(stranger.Messages, receivedOf(peer, 0, m))
			}
			list = append(list, stranger)
		}
		slices.SortStableFunc(list, func(a, b Stranger) int { return a.Since.Compare(b.Since) })
		return list
	})
}
