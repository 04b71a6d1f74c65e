package conversation

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// The directions of a [Message].
const (
	Received = "received"
	Sent     = "sent"
)

// A Message is one message of a conversation, written by either side.
type Message struct {
	Direction string  `json:"direction"`
	From      did.DID `json:"from"`
	// Status is delivered or held for a received message. Reason is as in the outbox.
	Status      outbox.Status     `json:"status"`
	Reason      string            `json:"reason,omitempty"`
	MessageID   string            `json:"message_id"`
	ContextID   string            `json:"context_id,omitempty"`
	ReplyTo     string            `json:"reply_to,omitempty"`
	Time        time.Time         `json:"time"`
	Text        string            `json:"text"`
	Attachments []home.Attachment `json:"attachments,omitempty"`
	Data        jsontext.Value    `json:"data,omitzero"`

	position string
	files    []home.StoredFile
}

// AwaitsApproval reports whether the message is from a stranger who waits.
func (m Message) AwaitsApproval() bool { return m.Direction == Received && m.Status == outbox.Held }

// Size is about what the message takes to show, without the content of its files.
func (m Message) Size() int {
	n := len(m.Text) + len(m.Data) + len(m.MessageID) + len(m.ContextID) + len(m.ReplyTo)
	for _, file := range m.Attachments {
		n += len(file.Name) + len(file.Type)
	}
	return n
}

// heldPosition starts the position of a held message, which sorts after any other.
const heldPosition = "held-"

func describe(tx *home.Tx, direction string, status outbox.Status, m mail.Message, attached home.Attached) Message {
	return Message{
		Direction: direction, From: m.Metadata.From, Status: status,
		MessageID: m.MessageID, ContextID: m.Context(), ReplyTo: m.Metadata.ReplyTo, Time: m.Time(), Text: m.Text(),
		Attachments: attached.Attachments(tx), Data: attached.Data, files: attached.Files,
	}
}

func (e entry) load(tx *home.Tx) Message {
	if e.Out == 0 {
		m, _ := inbox.Get(tx, e.In)
		return describe(tx, Received, outbox.Delivered, m.Message, m.Attached)
	}
	out, _ := outbox.Get(tx, e.Out)
	m := describe(tx, Sent, out.Status, out.Message, out.Attached)
	m.Reason = outbox.Describe(tx, home.Peer{}, out).Reason
	return m
}

// backward yields a conversation from its end, or from before a position.
func backward(tx *home.Tx, peer did.DID, before string) iter.Seq[Message] {
	CatchUp(tx)
	return func(yield func(Message) bool) {
		for i, held := range slices.Backward(inbox.Held(tx, peer)) {
			m := describe(tx, Received, outbox.Held, held.Message, held.Attached)
			m.position = heldPosition + home.SeqKey(uint64(i))
			if (before == "" || m.position < before) && !yield(m) {
				return
			}
		}
		prefix := home.PeerKey(peer, "")
		for key, e := range entries.Backward(tx, prefix, prefix+cmp.Or(before, heldPosition)) {
			m := e.load(tx)
			if m.position = strings.TrimPrefix(key, prefix); !yield(m) {
				return
			}
		}
	}
}

// A Query chooses a stretch of a conversation, counted back from its end.
type Query struct {
	Peer did.DID
	// ContextID, if set, keeps to one thread.
	ContextID string
	// SkipHeld leaves out what awaits approval, which only the owner may read.
	SkipHeld bool
	// Before is the Earlier of another page, or empty for the latest messages.
	Before string
	// Limit bounds the messages, and MaxBytes their text, data and labels, though one message
	// is always given. Zero is no bound.
	Limit, MaxBytes int
}

// A Page is a stretch of a conversation, oldest first.
type Page struct {
	Messages []Message `json:"messages"`
	// Earlier continues before Messages, and is empty if there is nothing there.
	Earlier string `json:"earlier,omitempty"`
}

// Read returns what a query chooses.
func Read(tx *home.Tx, q Query) Page {
	page, size := Page{Messages: []Message{}}, 0
	for m := range backward(tx, q.Peer, q.Before) {
		if (q.ContextID != "" && m.ContextID != q.ContextID) || (q.SkipHeld && m.AwaitsApproval()) {
			continue
		}
		size += m.Size()
		if n := len(page.Messages); n > 0 && (n == q.Limit || (q.MaxBytes > 0 && size > q.MaxBytes)) {
			page.Earlier = page.Messages[n-1].position
			break
		}
		page.Messages = append(page.Messages, m)
	}
	slices.Reverse(page.Messages)
	return page
}

// Find returns the latest message of a conversation that has an ID.
func Find(tx *home.Tx, peer did.DID, messageID string) (Message, error) {
	for m := range backward(tx, peer, "") {
		if m.MessageID == messageID {
			return m, nil
		}
	}
	return Message{}, fmt.Errorf("the conversation with %s has no message %.80q", peer, messageID)
}

// File reads one of the message's attachments, counted from zero.
func (m Message) File(tx *home.Tx, index int) (mail.File, error) {
	if index < 0 || index >= len(m.files) {
		return mail.File{}, fmt.Errorf("the message has %d attachments, counted from 0, so there is none at %d", len(m.files), index)
	}
	return m.files[index].Read(tx)
}

// Peers yields everyone with whom mail has been delivered or sent, the latest first.
// Each comes with the cursor that continues after it. An empty cursor starts.
func Peers(tx *home.Tx, cursor string) iter.Seq2[string, did.DID] {
	CatchUp(tx)
	return latest.Backward(tx, "", cursor)
}
