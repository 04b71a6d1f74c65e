//go:build linux

package load_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// drainSlowly takes one batch of mail at each pause, until stop is set. It
// reports whether the relay said that the mailbox was full.
func (m mailbox) drainSlowly(t *testing.T, pause time.Duration, stop *atomic.Bool) (toldFull bool) {
	for ; !stop.Load(); time.Sleep(pause) {
		var waiting api.Mail
		r := testkit.Get(t, fmt.Sprintf("%s/listen?wait=0&did=%s", m.url, m.key.DID()), m.authorization()...).Want(t, http.StatusOK)
		testkit.Must(t, json.Unmarshal([]byte(r.Body), &waiting))
		ack := api.Ack{DID: m.key.DID()}
		for _, item := range waiting.Messages {
			ack.Messages = append(ack.Messages, api.ItemRef{From: item.From, ID: item.ID})
		}
		testkit.Must(t, post(m.url+"/ack", encode(t, ack), m.authorization()...))
		toldFull = toldFull || waiting.Full == api.FullForStrangers
	}
	return toldFull
}

// The flood outruns the owner, so the strangers' half of the mailbox stays full.
func TestDrillStrangers(t *testing.T) {
	testkit.SkipIfShort(t, "it is a drill")
	keys, room, clients := scale(400, 5000), scale(100, 1000), scale(32, 128)
	d := newDrill(t, "--max-mailbox-messages", fmt.Sprint(room))
	box := newMailbox(t, d.Relay)
	lists, err := mail.SignSenders(box.key, 1, mail.Senders{Known: []did.DID{box.sender.DID()}})
	testkit.Must(t, err)
	testkit.Must(t, post(d.URL+"/senders", lists))
	send := func(from did.Key, id string) bool {
		r, err := testkit.TryHTTP(http.MethodPost, d.URL+"/send", encode(t, mailbox{key: box.key, sender: from}.item(id, 500)))
		return err == nil && r.Status == http.StatusOK
	}

	inParallel(t, room/2+1, clients, func(int) error {
		send(did.NewKey(), "junk") // One of these is refused, which the owner must hear of.
		return nil
	})
	var flooded atomic.Bool
	var refused atomic.Int64
	d.during(t, func() {
		var senders sync.WaitGroup
		defer senders.Wait()
		senders.Go(func() {
			defer flooded.Store(true)
			inParallel(t, keys, clients, func(i int) error {
				if !send(did.NewKey(), "junk") {
					refused.Add(1)
				}
				if i%50 == 0 && !send(box.sender, fmt.Sprint(i)) {
					t.Error("the known sender was turned away")
				}
				return nil
			})
		})
		if !box.drainSlowly(t, scale(300*time.Millisecond, 500*time.Millisecond), &flooded) {
			t.Error("the owner was never told that the mailbox was full")
		}
	})
	// A grant's holder is one of these keys as far as the relay can tell, so its
	// chance at each try is theirs.
	t.Logf("%d of %d unknown senders were refused at their first try", refused.Load(), keys)
	if testkit.Long() && refused.Load() > int64(keys/20) {
		t.Error("an unknown sender has too small a chance")
	}
}
