package messaging

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"relayd/internal/agent/account"
	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/testkit"
)

// storedHome opens a copy of a fixture, which is a home as relayd wrote it, under a
// key made for nothing else. Never write one anew: a later format gets its own.
func storedHome(t *testing.T, fixture string) person {
	dir := t.TempDir()
	identity := filepath.Join(dir, "shop")
	testkit.Must(t, os.CopyFS(identity, os.DirFS(filepath.Join("testdata", fixture))))
	testkit.Must(t, os.Rename(filepath.Join(identity, "throwaway-key.txt"), filepath.Join(identity, "identity.key")))
	packed := bytes.NewReader(testkit.ReadFile(t, identity, "agent.db.gz"))
	testkit.WriteFiles(t, identity, map[string]string{"agent.db": string(must(io.ReadAll(must(gzip.NewReader(packed))(t)))(t))})
	a := must(account.Open(home.Home{Dir: dir}, "", client.New(false)))(t)
	return person{Service: New(a), Account: a, t: t}
}

func TestAHomeOfFormat2StillOpens(t *testing.T) {
	shop := storedHome(t, "format2")
	wantEqual(t, shop.thread(person{id: "Annie"}, "wheel"), "received:from a contact sent:with a quote")
	must(shop.Decisions.Approve(must(shop.Inbox.Pending())(t)[0].DID.String(), ""))(t)
	shop.wantInbox("from a contact", "walked in", "from a stranger")
	got := shop.page().Messages
	wantEqual(t, fmt.Sprintf("%s %t %s", got[0].Data, got[1].Unsigned, testkit.ReadFile(t, got[2].Attachments[0].Path)), `{"size":28} true held`)
	quote := must(shop.Outbox.List())(t)[0]
	wantEqual(t, string(must(shop.Conversations.Attachment("Annie", quote.MessageID, 0))(t).Bytes), "quote")
	wantEqual(t, must(shop.Devices.List())(t)[0].Name, "A phone")
	me := must(shop.Whoami())(t)
	wantEqual(t, fmt.Sprint(me.Unanswered, me.KeepMailSeconds), "7 3153600000")
	wantEqual(t, must(home.Read(shop.Identity, home.NewCell[int]("stranger_bytes").Get))(t), 0)
}

func TestAHomeOfFormat1StillOpens(t *testing.T) {
	shop := storedHome(t, "format1")
	me := must(shop.Whoami())(t)
	if me.DID.String() != "did:key:z6MkpsswvvgUGuyMktA5wCV92DhMHRvuNYhwmDqprH95PU4x" || me.Trust != consent.Trusted || shop.used() != 2 {
		t.Errorf("got %+v, with %d uses", me, shop.used())
	}
	var listed string
	for _, sent := range must(shop.Outbox.List())(t) {
		listed += fmt.Sprintf("%s to %s: %s; ", sent.Text, sent.Nickname, sent.Status)
	}
	if listed != "answered to Annie: delivered; waiting to Annie: queued; not sent to Annie: unsent; " {
		t.Errorf("the outbox is %s", listed)
	}
	must(shop.Decisions.Approve(must(shop.Inbox.Pending())(t)[0].DID.String(), ""))(t)
	shop.wantInbox("from a contact", "from a stranger")
	wantEqual(t, shop.thread(person{id: "Annie"}, ""), "received:from a contact sent:answered sent:waiting sent:not sent")

	testkit.Must(t, shop.Update(func(tx *home.Tx) error {
		first, _ := inbox.Get(tx, 1)
		if got := shop.Inbox.Receive(tx, inbox.Request{Message: first.Message}); !got.Repeat {
			t.Errorf("a message that it has seen gets %+v", got)
		}
		if attempts := schedule.All(tx, ""); len(attempts) != 2 || attempts[1].Status != outbox.Unsent {
			t.Errorf("the schedule is %+v", attempts)
		}
		return nil
	}))
}
