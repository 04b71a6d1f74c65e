package conversation

import (
	"errors"

	"relayd/internal/agent/account"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/mail"
)

// A Reader reads one account's conversations, each call in a transaction of its own.
type Reader struct {
	account  *account.Account
	contacts *contacts.Book
}

// NewReader returns the reader of an account.
func NewReader(a *account.Account, book *contacts.Book) *Reader { return &Reader{a, book} }

// A Conversation is a stretch of the mail with one DID, both ways.
type Conversation struct {
	contacts.Contact
	Page
}

// With reads what q chooses of the mail with whom, which stands for q.Peer.
func (r *Reader) With(whom string, q Query) (c Conversation, err error) {
	if q.Peer, err = r.contacts.Resolve(whom); err != nil {
		return c, err
	}
	err = r.account.Update(func(tx *home.Tx) error {
		c = Conversation{r.contacts.Describe(home.GetPeer(tx, q.Peer)), Read(tx, q)}
		return nil
	})
	return c, err
}

// Attachment reads one file of a delivered or sent message, counted from zero. A
// held message is for the owner alone, so its files are not given out.
func (r *Reader) Attachment(whom, messageID string, index int) (file mail.File, err error) {
	peer, err := r.contacts.Resolve(whom)
	if err != nil {
		return file, err
	}
	err = r.account.Update(func(tx *home.Tx) error {
		m, err := Find(tx, peer, messageID)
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
