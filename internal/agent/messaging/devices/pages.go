package devices

import (
	"fmt"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/wire/device"
	"relayd/internal/wire/did"
)

// A result must fit one item, even if JSON spells each byte of its text with six.
const (
	pageConversations = 30
	previewRunes      = 200
	pageMessages      = 30
	pageBytes         = 32 << 10
	maxDataRunes      = 4000
)

func (d *Devices) conversations(tx *home.Tx, cursor string) device.Result {
	result, last := device.Result{Waiting: home.CountPeers(tx, consent.Pending)}, ""
	for position, peer := range conversation.Peers(tx, cursor) {
		if len(result.Conversations) == pageConversations {
			result.Next = last
			break
		}
		result.Conversations, last = append(result.Conversations, d.summary(tx, peer)), position
	}
	return result
}

// pending lists the waiting strangers by DID, which is also its cursor.
func (d *Devices) pending(tx *home.Tx, cursor string) device.Result {
	result := device.Result{Waiting: home.CountPeers(tx, consent.Pending)}
	for peer := range home.PeersWith(tx, consent.Pending) {
		if n := len(result.Conversations); n == pageConversations {
			result.Next = result.Conversations[n-1].DID.String()
			break
		}
		if peer.String() > cursor {
			result.Conversations = append(result.Conversations, d.summary(tx, peer))
		}
	}
	return result
}

func (d *Devices) summary(tx *home.Tx, peer did.DID) device.Conversation {
	contact := d.contacts.Describe(home.GetPeer(tx, peer))
	return device.Conversation{DID: peer, Nickname: contact.Nickname, Name: contact.Name, Standing: string(contact.Standing), Last: lastMessage(tx, peer)}
}

// lastMessage is the start of a conversation's latest message, or nil.
func lastMessage(tx *home.Tx, peer did.DID) *device.Message {
	page := conversation.Read(tx, conversation.Query{Peer: peer, Limit: 1})
	if len(page.Messages) == 0 {
		return nil
	}
	m := messageOf(page.Messages[0])
	m.Text, m.Data, m.Attachments = fmt.Sprintf("%.*s", previewRunes, m.Text), "", m.Attachments[:min(1, len(m.Attachments))]
	return &m
}

func (d *Devices) messages(tx *home.Tx, peer did.DID, cursor string) device.Result {
	page := conversation.Read(tx, conversation.Query{Peer: peer, Before: cursor, Limit: pageMessages, MaxBytes: pageBytes})
	result := device.Result{Conversations: []device.Conversation{d.summary(tx, peer)}, Next: page.Earlier}
	for _, m := range page.Messages {
		result.Messages = append(result.Messages, messageOf(m))
	}
	return result
}

func messageOf(m conversation.Message) device.Message {
	shown := device.Message{
		MessageID: m.MessageID, Direction: m.Direction, Status: string(m.Status), Reason: m.Reason, Time: m.Time.Unix(),
		Text: m.Text, ContextID: m.ContextID, ReplyTo: m.ReplyTo, Data: fmt.Sprintf("%.*s", maxDataRunes, []byte(m.Data)),
	}
	for _, file := range m.Attachments {
		shown.Attachments = append(shown.Attachments, device.FileLabel{Name: file.Name, Type: file.Type, Size: file.Size})
	}
	return shown
}

func attachment(tx *home.Tx, c device.Command) device.Result {
	m, err := conversation.Find(tx, c.Peer, c.MessageID)
	if err != nil {
		return refusal(err)
	}
	file, err := m.File(tx, c.Index)
	if err != nil {
		return refusal(err)
	}
	return device.Result{File: &file}
}
