package messaging

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

func TestAttachmentsArriveWholeAndNeverByTheDoor(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	door := ben.openDoor(nil)
	const data = `{"price":1.50}`
	files := photo(mail.MaxAttachedBytes - len(data))
	sent := ana.send(ben, compose.Draft{Content: outbox.Content{Files: files, Data: []byte(data)}})
	testkit.Eventually(t, "it is held", func() bool { turns(ana); return ana.status(sent) == "held" })
	_, err := ben.Conversations.Attachment(ana.id, sent.MessageID, 0)
	testkit.Refused(t, err, "held until the owner approves")
	must(ben.Decisions.Approve(ana.id, ""))(t)
	got := ben.page().Messages[0]
	file := got.Attachments[0]
	if filepath.Dir(file.Path) != filepath.Join(ben.Dir, "attachments") || filepath.Ext(file.Path) != ".jpg" || file.Name != files[0].Name || string(got.Data) != data {
		t.Errorf("got %+v", got)
	}
	if !bytes.Equal(testkit.ReadFile(t, file.Path), files[0].Bytes) {
		t.Error("the file differs")
	}

	m := ana.signed(ben, "see the photo", 0)
	m.Parts = append(m.Parts, mail.AttachedParts(photo(1), nil)...)
	if refusal := call(t, door, sendOf(m)).Error; refusal == nil || !strings.Contains(refusal.Message, "only in sealed mail") {
		t.Errorf("the door answers %v", refusal)
	}
}

func TestAMessageThatCannotBeKeptWholeGetsNoReceipt(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	with := func(parts ...mail.Part) mail.Frame {
		m := ana.signed(ben, "see this", 0)
		m.Parts = append(m.Parts, parts...)
		return sendOf(m)
	}
	ana.slip(ben, with(mail.Part{Kind: "video"}))
	ana.slip(ben, with(mail.AttachedParts(photo(mail.MaxAttachedBytes+1), nil)...))
	turns(ben)
	ben.wantInbox()

	// A file in the folder's place stands for a disk that refuses the write.
	obstacle := filepath.Join(ben.Dir, "attachments")
	testkit.Must(t, os.WriteFile(obstacle, nil, 0o600))
	ana.slip(ben, with(append(mail.AttachedParts(nil, []byte(`{"a":1}`)), mail.AttachedParts(nil, []byte(`{"b":2}`))...)...))
	testkit.Refused(t, ben.Sync(t.Context()), "an attachment cannot be stored")
	testkit.Must(t, os.Remove(obstacle))
	turns(ben)
	got := ben.page().Messages[0]
	wantEqual(t, string(got.Data)+string(testkit.ReadFile(t, got.Attachments[0].Path)), `{"a":1}{"b":2}`)
}

func TestWhatARecipientCannotTakeIsRefusedBeforeItIsQueued(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	another := func(c card.Card) string {
		key := did.NewKey()
		c.EncPub, c.Relay = mail.NewBoxKey(key).EncPub(), w.relay.URL
		must(ana.ownRelay().PostCard(t.Context(), must(card.Sign(key, 1, c))(t)))(t)
		return key.DID().String()
	}
	for want, d := range map[string]compose.Draft{
		"takes no attachments":    {To: another(card.Card{}), Content: outbox.Content{Text: "hello", Data: []byte("{}")}},
		"opens no kind of sealed": {To: another(card.Card{Boxes: []string{"rot13"}}), Content: saying("hello")},
		"a message holds 512 KiB": {To: ben.id, Content: outbox.Content{Files: photo(mail.MaxAttachedBytes + 1)}},
		"too large together":      {To: ben.id, Content: outbox.Content{Text: strings.Repeat("\x01", mail.MaxTextBytes), Files: photo(mail.MaxAttachedBytes)}},
		"must be a JSON object":   {To: ben.id, Content: outbox.Content{Data: []byte("[1]")}},
		"data cannot be read":     {To: ben.id, Content: outbox.Content{Data: []byte(`{"a":1,"a":2}`)}},
		"simplify it":             {To: ben.id, Content: outbox.Content{Data: []byte(strings.Repeat(`{"a":`, 30) + "1" + strings.Repeat("}", 30))}},
	} {
		_, err := ana.Send(t.Context(), d)
		testkit.Refused(t, err, want)
	}
	wantEqual(t, len(must(ana.Outbox.List())(t))+len(must(ana.Contacts.List())(t))+ana.storedFiles(), 0)
}

func TestAMissingAttachmentHoldsUpNothing(t *testing.T) {
	w := newTown(t, "--max-mailbox", "64KiB")
	ana, ben := w.friends()
	stuck := ana.send(ben, compose.Draft{Content: outbox.Content{Text: "too large for the mailbox", Files: photo(100 << 10)}})
	ana.wantStatus(stuck, "unsent")
	testkit.Must(t, os.Remove(stuck.Attachments[0].Path))
	ana.write(ben, "next")
	turns(ben)
	ana.wantStatus(stuck, "expired")
	ben.wantInbox("next")
}
