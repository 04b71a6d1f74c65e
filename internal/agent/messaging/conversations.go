package messaging

import (
	"errors"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/wire/mail"
)

// A Conversation is a stretch of the mail with one DID, both ways.
type Conversation struct {
	contacts.Contact
	conversation.Page
}

// Conversation reads what q chooses of the mail with whom, which stands for q.Peer.
func (s *Service) Conversation(whom string, q conversation.Query) (c Conversation, err error) {
	if q.Peer, err = s.Contacts.Resolve(whom); err != nil {
		return c, err
	}
	err = s.Account.Update(func(tx *home.Tx) error {
		c = Conversation{s.Contacts.Describe(home.GetPeer(tx, q.Peer)), conversation.Read(tx, q)}
		return nil
	})
	return c, err
}

// Attachment reads one file of a delivered or sent message, counted from zero. A
// held message is for the owner alone, so its files are not given out.
func (s *Service) Attachment(whom, messageID string, index int) (file mail.File, err error) {
	peer, err := s.Contacts.Resolve(whom)
	if err != nil {
		return file, err
	}
	err = s.Account.Update(func(tx *home.Tx) error {
		m, err := conversation.Find(tx, peer, messageID)
		if err == nil && m.AwaitsApproval() {
			err = errors.New("that message is held until the owner approves its sender")
		}
		if err == nil {
			file, err = m.File(tx, index)
		}
		return err
	})
	return file, err
}
