package inbox

import (
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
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

// A Page is a stretch of delivered mail.
type Page struct {
	Messages []Received `json:"messages"`
	// Cursor is the since that continues after Messages, and More says that it would give some now.
	Cursor uint64 `json:"cursor"`
	More   bool   `json:"more"`
	// Pending counts the strangers who wait for the owner.
	Pending int `json:"pending"`
	// Note is what the owner should know of the card's grant.
	Note string `json:"note,omitempty"`
}

// Read returns up to limit messages after the cursor since, or with no limit all.
func (in *Inbox) Read(since uint64, limit int) (Page, error) {
	return home.Read(in.account.Identity, func(tx *home.Tx) Page {
		page := Page{
			Messages: []Received{}, Cursor: min(since, delivered.Last(tx)),
			Pending: contacts.Count(tx, consent.Pending), Note: in.account.GrantNote(tx),
		}
		peerOf := contacts.Cache(tx)
		for key, m := range delivered.After(tx, since) {
			if page.More = limit > 0 && len(page.Messages) == limit; page.More {
				break
			}
			page.Cursor = home.KeySeq(key)
			page.Messages = append(page.Messages, receivedOf(peerOf(m.Metadata.From), page.Cursor, m))
		}
		return page
	})
}

// Cursor is the cursor at the end of the inbox.
func (in *Inbox) Cursor() (uint64, error) { return home.Read(in.account.Identity, delivered.Last) }
