package messaging

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"testing"

	"relayd/internal/agent/account"
	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/testkit"
)

// The fixture is a home as relayd wrote it, under a key made for nothing else.
// Never write it anew: a later format gets a fixture of its own.
func TestAHomeOfFormat1StillOpens(t *testing.T) {
	key := must(os.ReadFile("testdata/format1/throwaway-key.txt"))(t)
	packed := must(os.ReadFile("testdata/format1/agent.db.gz"))(t)
	database := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))(t)))(t)
	dir := testkit.WriteFiles(t, t.TempDir(), map[string]string{"shop/identity.key": string(key), "shop/agent.db": string(database)})
	a := must(account.Open(home.Home{Dir: dir}, "", client.New(false)))(t)
	shop := person{Service: New(a), Account: a, t: t}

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
	must(shop.Approve(must(shop.Inbox.Pending())(t)[0].DID.String(), ""))(t)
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
