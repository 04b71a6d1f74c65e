package messaging

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/device"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A phone is a linked browser: a guest that opens only the AES box.
type phone struct {
	owner person
	key   did.Key
	card  []byte
	// notices counts those that it has been sent.
	notices int
}

func (w town) phone(owner person) *phone {
	key := did.NewKey()
	p := &phone{owner: owner, key: key, card: must(card.Sign(key, 1, card.Card{
		EncPub: mail.NewBoxKey(key).EncPub(), Boxes: []string{card.BoxAES}, Relay: w.relay.URL, RelayPeer: w.relay.Info(w).PeerID, Guest: true,
	}))(w)}
	must(owner.ownRelay().PostCard(w.Context(), p.card))(w)
	return p
}

func (p *phone) link() (secret string) {
	_, secret, _ = strings.Cut(must(p.owner.Devices.NewLink("https://relay.example"))(p.owner.t).URL, "secret=")
	return secret
}

// fetch empties the phone's mailbox, and returns the results in it.
func (p *phone) fetch() (results []device.Result) {
	t, relay := p.owner.t, p.owner.ownRelay()
	for _, raw := range must(relay.Poll(t.Context(), p.key, 0))(t).Messages {
		item := must(mail.ParseItem(raw))(t).Item()
		plaintext, box, err := mail.NewBoxKey(p.key).OpenWithBox(item.FromEnc, item.Blob)
		if err != nil || box != mail.AESBox {
			t.Fatalf("it is answered in the box %q: %v", box, err)
		}
		if bytes.Contains(plaintext, []byte(`"typ":"device-notice"`)) {
			p.notices++
		} else {
			results = append(results, must(device.VerifyResult(plaintext, p.owner.DID(), p.key.DID()))(t))
		}
		testkit.Must(t, relay.Ack(t.Context(), p.key, []api.ItemRef{{From: item.From, ID: item.ID}}))
	}
	return results
}

func (p *phone) ask(c device.Command) (result device.Result) {
	t := p.owner.t
	t.Helper()
	c.To, c.Card, c.ID, c.TS = p.owner.DID(), p.card, cmp.Or(c.ID, mail.NewID()), cmp.Or(c.TS, p.owner.Now().Unix())
	item := must(mail.NewBoxKey(p.key).Using(mail.AESBox).Seal(c.To, p.owner.box.EncPub(), mail.NewID(), must(device.SignCommand(p.key, c))(t)))(t)
	testkit.Must(t, p.owner.ownRelay().Send(t.Context(), item))
	testkit.Eventually(t, "the agent answers", func() bool {
		turns(p.owner)
		for _, result = range p.fetch() {
			if result.ID == c.ID {
				return true
			}
		}
		return false
	})
	return result
}

func (p *phone) want(code device.Code, c device.Command) device.Result {
	p.owner.t.Helper()
	result := p.ask(c)
	if got := cmp.Or(result.Error, &device.Error{}); got.Code != code {
		p.owner.t.Fatalf("%s: got %+v, want the code %q", c.Op, got, code)
	}
	return result
}

func TestALinkWorksOnceAndForTenMinutes(t *testing.T) {
	w := newTown(t)
	ben := w.person()
	mine, other := w.phone(ben), w.phone(ben)
	list := device.Command{Op: device.Conversations}
	mine.want(device.NotLinked, list)
	linking := device.Command{Op: device.Link, ID: "first", Secret: mine.link(), Name: "My phone"}
	other.want(device.BadLink, device.Command{Op: device.Link, Secret: "guess"})
	mine.want("", linking)
	mine.want("", linking)
	other.want(device.BadLink, linking)
	late := other.link()
	w.pass(11 * time.Minute)
	other.want(device.BadLink, device.Command{Op: device.Link, Secret: late})
	other.want(device.NotLinked, list)
	mine.want("", list)
	mine.want(device.Stale, device.Command{Op: device.Conversations, TS: ben.Now().Add(-25 * time.Hour).Unix()})

	wantEqual(t, len(must(ben.Devices.Unlink("my PHONE"))(t)), 1)
	mine.want(device.NotLinked, list)
	mine.want(device.BadLink, linking)
	wantEqual(t, len(must(ben.Inbox.Pending())(t)), 0)
}

func TestADeviceReadsDecidesAndAnswersOnce(t *testing.T) {
	w := newTown(t)
	ana, ben, eve := w.person(), w.person(), w.person()
	p := w.phone(ben)
	p.want("", device.Command{Op: device.Link, Secret: p.link()})
	asked := ana.send(ben, compose.Draft{Content: outbox.Content{Text: "can you fix this?", Files: photo(mail.MaxAttachedBytes)}})
	eve.write(ben, "junk")
	waiting := p.want("", device.Command{Op: device.Pending})
	wantEqual(t, fmt.Sprint(waiting.Waiting, len(waiting.Conversations)), "2 2")
	file := p.want("", device.Command{Op: device.Attachment, Peer: ana.DID(), MessageID: asked.MessageID}).File
	wantEqual(t, len(file.Bytes), mail.MaxAttachedBytes)

	p.want("", device.Command{Op: device.Block, Peer: eve.DID()})
	p.want(device.Refused, device.Command{Op: device.Send, Peer: eve.DID(), Text: "to the blocked"})
	p.want(device.Refused, device.Command{Op: device.Send, Peer: did.NewKey().DID(), Text: "to the unknown"})
	p.want(device.Refused, device.Command{Op: device.Send, Peer: ana.DID()})
	p.want(device.Refused, device.Command{Op: "publish", Peer: ana.DID()})
	ben.wantInbox()
	answer := device.Command{Op: device.Send, ID: "answer", Peer: ana.DID(), Text: "yes", ReplyTo: asked.MessageID}
	wantEqual(t, p.want("", answer).Messages[0].MessageID, p.want("", answer).Messages[0].MessageID)
	turns(ana)
	wantEqual(t, ana.thread(ben, asked.ContextID), "sent:can you fix this? received:yes")
	shown := p.want("", device.Command{Op: device.Conversations}).Conversations
	wantEqual(t, fmt.Sprintf("%d %s %s", len(shown), shown[0].Standing, shown[0].Last.Text), "1 contact yes")
	wantEqual(t, len(p.want("", device.Command{Op: device.Messages, Peer: ana.DID()}).Messages), 2)
}

func TestALateRepeatOfACommandGetsItsFirstResult(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	p := w.phone(ben)
	p.want("", device.Command{Op: device.Link, Secret: p.link()})
	answer := device.Command{Op: device.Send, ID: "answer", TS: ben.Now().Unix(), Peer: ana.DID(), Text: "yes"}
	first := p.want("", answer).Messages[0].MessageID
	w.pass(3 * 24 * time.Hour)
	testkit.Must(t, ben.Update(func(tx *home.Tx) error { ben.Devices.Sweep(tx); return nil }))
	wantEqual(t, p.want("", answer).Messages[0].MessageID, first)
	answer.ID = "never seen"
	p.want(device.Stale, answer)
}

func TestADeviceGetsOneNoticeUntilItPulls(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	p := w.phone(ben)
	p.want("", device.Command{Op: device.Link, Secret: p.link()})
	notices := func() int { turns(ben); return len(must(ben.Devices.Notices())(t)) }
	wantEqual(t, notices(), 0)
	ana.write(ben, "one")
	wantEqual(t, notices(), 1)
	ana.write(ben, "two")
	wantEqual(t, notices(), 0)
	p.want("", device.Command{Op: device.Conversations})
	ben.run(Agent{})
	ana.write(ben, "three")
	testkit.Eventually(t, "the running agent sends a notice", func() bool { p.fetch(); return p.notices == 1 })
}
