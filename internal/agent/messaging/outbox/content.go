package outbox

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"

	"relayd/internal/wire/canon"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// Content is what someone writes: all of a message but its addresses.
type Content struct {
	Text string
	// ContextID names the thread, and ReplyTo the message that this one answers.
	ContextID, ReplyTo string
	Files              []mail.File
	// Data is a JSON object, or nil.
	Data jsontext.Value
}

// Attached is the files and data, as parts.
func (c Content) Attached() []mail.Part { return mail.AttachedParts(c.Files, c.Data) }

// Check says why the content cannot be sent to anyone.
func (c Content) Check() error {
	for _, id := range []string{c.ContextID, c.ReplyTo} {
		if len(id) > mail.MaxMessageIDBytes || !utf8.ValidString(id) {
			return fmt.Errorf("a context or message ID is at most %d bytes of UTF-8 text; choose another", mail.MaxMessageIDBytes)
		}
	}
	if c.Data != nil {
		if _, err := canon.Format(c.Data); err != nil {
			return fmt.Errorf(`the data cannot be read: %w; give a JSON object, as in {"size":2}`, err)
		}
	}
	attached := c.Attached()
	if c.Text != "" || attached == nil {
		if err := mail.CheckText(c.Text); err != nil {
			return err
		}
	}
	return mail.CheckAttached(attached)
}

// Sign makes a request of the content. With no ContextID it starts a new thread.
func (o *Outbox) Sign(to did.DID, c Content) (Outgoing, error) {
	m := mail.NewMessage(to, mail.NewID(), new(cmp.Or(c.ContextID, mail.NewID())), c.Text)
	m.Metadata.ReplyTo, m.Metadata.WantsReply = c.ReplyTo, c.ReplyTo != ""
	m, err := m.Signed(o.account.Key, o.account.Now())
	return Outgoing{Method: mail.MethodSend, Message: m, InThread: c.ContextID != ""}, err
}

// SignAnswer makes a request of a program's answer, which no other program answers.
// With no ContextID it has none, like the message that it answers.
func (o *Outbox) SignAnswer(to did.DID, c Content) (Outgoing, error) {
	m := mail.NewMessage(to, mail.NewID(), nil, c.Text)
	if m.Metadata.ReplyTo = c.ReplyTo; c.ContextID != "" {
		m.ContextID = &c.ContextID
	}
	m, err := m.Signed(o.account.Key, o.account.Now())
	return Outgoing{Method: mail.MethodSend, Message: m, InThread: true}, err
}

// ReadFile reads a file of this machine for sending. Its type comes from its name,
// or else from its content.
func ReadFile(path string) (mail.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return mail.File{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, mail.MaxAttachedBytes+1))
	if err == nil && len(content) > mail.MaxAttachedBytes {
		err = fmt.Errorf("%s is over the %s that a message holds; shrink it, or publish it and send a link", path, humanize.IBytes(mail.MaxAttachedBytes))
	}
	return NewFile(filepath.Base(path), "", content), err
}

// NewFile labels content. With no mediaType, the name or else the content gives one.
func NewFile(name, mediaType string, content []byte) mail.File {
	return mail.File{
		Name:  norm.NFC.String(strings.ToValidUTF8(name, "\uFFFD")),
		Type:  cmp.Or(mediaType, mime.TypeByExtension(filepath.Ext(name)), http.DetectContentType(content)),
		Bytes: append([]byte{}, content...), // An empty file still has its bytes.
	}
}
