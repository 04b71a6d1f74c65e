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
	"relayd/internal/testkit"
)

// The fixture is a home as relayd wrote it, under a key made for nothing else.
// Never write it anew: a later format gets a fixture of its own.
func TestAHomeOfFormat1StillOpens(t *testing.T) {
	key := must(os.ReadFile("testdata/format1/throwaway-key.txt"))(t)
	packed := must(os.ReadFile("testdata/format1/agent.db.gz"))(t)
	database := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))(t)))(t)
	dir := testkit.WriteFiles(t, t.TempDir(), map[string]string{"shop/identity.key": string(key), "shop/agent.db": string(database)})
	shop := person{Channel: New(must(account.Open(home.Home{Dir: dir}, "", client.New(false)))(t)), t: t}

	me := must(shop.Whoami())(t)
	if me.DID.String() != "did:key:z6MkpsswvvgUGuyMktA5wCV92DhMHRvuNYhwmDqprH95PU4x" || me.Trust != consent.Trusted || shop.used() != 2 {
		t.Errorf("got %+v, with %d uses", me, shop.used())
	}
	var outbox string
	for _, sent := range must(shop.Outbox())(t) {
		outbox += fmt.Sprintf("%s to %s: %s; ", sent.Text, sent.Nickname, sent.Status)
	}
	if outbox != "answered to Annie: delivered; waiting to Annie: queued; not sent to Annie: unsent; " {
		t.Errorf("the outbox is %s", outbox)
	}
	must(shop.Approve(must(shop.Pending())(t)[0].DID.String(), ""))(t)
	shop.wantInbox("from a contact", "from a stranger")

	testkit.Must(t, shop.Update(func(tx *home.Tx) error {
		first, _ := home.Inbox.Get(tx, home.SeqKey(1))
		if got := shop.receive(tx, request{message: first}); !got.repeat {
			t.Errorf("a message that it has seen gets %+v", got)
		}
		if schedule := home.Schedule.All(tx, ""); len(schedule) != 2 || schedule[1].Status != home.Unsent {
			t.Errorf("the schedule is %+v", schedule)
		}
		return nil
	}))
}
