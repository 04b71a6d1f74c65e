//go:build linux

package load_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"relayd/internal/relay/store"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A guestFlood makes guests on one relay, each from an address of its own.
type guestFlood struct {
	url, peerID string
	refused     atomic.Int64
}

// post fails only for an answer that is neither 200 nor a refusal for want of room.
func (f *guestFlood) post(path string, body []byte, i int) (taken bool, err error) {
	r, err := testkit.TryHTTP(http.MethodPost, f.url+path, body, "X-Forwarded-For", fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255))
	if err == nil && r.Status != http.StatusOK && r.Status != http.StatusInsufficientStorage && r.Status != http.StatusTooManyRequests &&
		r.Status != http.StatusNotFound { // A guest may have given way before its mail came.
		err = fmt.Errorf("POST %s: %d %s", path, r.Status, r.Body)
	}
	return r.Status == http.StatusOK, err
}

// arrive posts one guest's card. Every tenth guest also writes to friend, who
// answers with 40 KiB.
func (f *guestFlood) arrive(i int, friend did.Key) error {
	key := did.NewKey()
	raw, err := card.Sign(key, 1, card.Card{Guest: true, RelayPeer: f.peerID, Description: strings.Repeat("a", i%3500)})
	if err != nil {
		return err
	}
	if taken, err := f.post("/card", raw, i); !taken {
		f.refused.Add(1)
		return err
	}
	if i%10 != 0 {
		return nil
	}
	for _, item := range []mail.Item{mailbox{key: friend, sender: key}.item("hello", 10), mailbox{key: key, sender: friend}.item("large", 40*kib)} {
		raw, _ := json.Marshal(item) // It is all strings.
		if _, err := f.post("/send", raw, i); err != nil {
			return err
		}
	}
	return nil
}

func TestDrillGuests(t *testing.T) {
	testkit.SkipIfShort(t, "it is a drill")
	guests, quota := scale(600, 20_000), scale[int64](16*mib, 1024*mib)
	_, port, _ := net.SplitHostPort(testkit.FreeAddr(t))
	d := newDrill(t, "--max-store", fmt.Sprint(quota), "--rate-limit", "100", "--trusted-proxies", "127.0.0.1", "--mesh-listen", "/ip4/127.0.0.1/tcp/"+port)
	r := d.Relay
	peer := testkit.StartRelay(t, "--peer", r.Info(t).Addrs[0])
	owner, friend := newMailbox(t, r), newMailbox(t, r)
	flood, began := &guestFlood{url: r.URL, peerID: r.Info(t).PeerID}, time.Now()

	// A hosted mailbox gets mail all through the flood.
	var sent atomic.Int64
	d.during(t, func() {
		inParallel(t, guests, 16, func(i int) error {
			if i%200 == 0 {
				sent.Add(1)
				if err := post(r.URL+"/send", encode(t, owner.item(fmt.Sprint(i), kib))); err != nil {
					return err
				}
			}
			return flood.arrive(i, friend.key)
		})
	})
	took := time.Since(began)
	if got := owner.drain(t); int64(len(got)) != sent.Load() {
		t.Errorf("the hosted mailbox has %d of %d messages", len(got), sent.Load())
	}
	newSite := publish(t, r, files{"index.html": bystanderPage})
	testkit.Eventually(t, "a peer finds a site published after the flood", func() bool { return shows(peer.URL+newSite, bystanderPage) == nil })
	visitor := mailbox{r.URL, did.NewKey(), owner.key}
	testkit.Must(t, post(r.URL+"/card", wiretest.Card(t, visitor.key, 1, card.Card{Guest: true, RelayPeer: flood.peerID}).Bytes()))
	for _, item := range []mail.Item{mailbox{key: owner.key, sender: visitor.key}.item("question", kib), visitor.item("answer", 10*kib)} {
		testkit.HTTP(t, http.MethodPost, r.URL+"/send", encode(t, item)).Want(t, http.StatusOK)
	}
	if got := visitor.drain(t); len(got) != 1 {
		t.Errorf("a visitor who comes after the flood gets %q", got)
	}

	var status struct {
		Store store.Health `json:"store"`
	}
	out, _, _ := r.CLI.Try(t, "status", "--json", "--data", r.Data) // It reports, and then fails, if anything is amiss.
	testkit.Must(t, json.Unmarshal([]byte(out), &status))
	file, err := os.Stat(filepath.Join(r.Data, store.FileName))
	testkit.Must(t, err)
	kept := status.Store.Guests
	t.Logf("%d cards in %.1f s, %d refused; %d guests kept, with %.1f MiB of cards and %.1f MiB of mail, of a share of %.1f MiB; relay.db %.1f MiB; %.0f MiB resident; %.1f s of CPU",
		guests, took.Seconds(), flood.refused.Load(), kept.Count, testkit.MiB(kept.CardBytes), testkit.MiB(kept.MailBytes), testkit.MiB(quota/10),
		testkit.MiB(file.Size()), testkit.MiB(r.Usage(t).Resident), r.Usage(t).CPUSeconds)
	if kept.Count == 0 || kept.Count >= int64(guests) || kept.CardBytes+kept.MailBytes > quota/10 {
		t.Error("the guests are not within their bounds")
	}
	r.Run(t, "admin", "check")
}

// Each of 2,000 guests writes to a shop, and keeps a page open that waits for mail.
// Then all are answered at once.
func TestDrillWaitingGuests(t *testing.T) {
	_, port, _ := net.SplitHostPort(testkit.FreeAddr(t))
	d := newDrill(t, "--mesh-listen", "/ip4/127.0.0.1/tcp/"+port)
	peerID, guests, shops := d.Info(t).PeerID, make([]mailbox, scale(50, 2000)), make([]mailbox, 20)
	for i := range shops {
		shops[i] = newMailbox(t, d.Relay)
	}
	inParallel(t, len(guests), 16, func(i int) error {
		guests[i] = mailbox{d.URL, did.NewKey(), shops[i%len(shops)].key}
		if err := post(d.URL+"/card", wiretest.Card(t, guests[i].key, 1, card.Card{Guest: true, RelayPeer: peerID}).Bytes()); err != nil {
			return err
		}
		return post(d.URL+"/send", encode(t, mailbox{key: guests[i].sender, sender: guests[i].key}.item("question", 100)))
	})
	d.during(t, func() {
		var pages errgroup.Group
		for _, guest := range guests {
			pages.Go(guest.waitForMail)
			time.Sleep(time.Millisecond)
		}
		inParallel(t, len(guests), 64, func(i int) error { return post(d.URL+"/send", encode(t, guests[i].item("answer", 2*kib))) })
		testkit.Must(t, pages.Wait())
	})
}
