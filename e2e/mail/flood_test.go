package mail_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// junk is a redeem of the card's grant and a message, from a key made for just that.
func junk(t testing.TB, to card.Card, gid string) (items [][]byte) {
	key := did.NewKey()
	box := mail.NewBoxKey(key)
	own, err := card.Sign(key, 1, card.Card{Name: "Junk", EncPub: box.EncPub(), Relay: "http://127.0.0.1:9"})
	testkit.Must(t, err)
	for _, request := range [][2]string{{mail.MethodRedeem, mail.MethodRedeem + " " + gid}, {mail.MethodSend, strings.Repeat("junk ", 40)}} {
		m, err := mail.NewMessage(to.DID, mail.NewID(), nil, request[1]).Signed(key, time.Now())
		testkit.Must(t, err)
		frame, err := mail.NewRequest(request[0], mail.Params{Message: m, GID: gid, Card: own}).Marshal()
		testkit.Must(t, err)
		item, err := box.Seal(to.DID, to.EncPub, m.MessageID, frame)
		testkit.Must(t, err)
		body, err := json.Marshal(item)
		testkit.Must(t, err)
		items = append(items, body)
	}
	return items
}

// flood sends junk from one new key after another until enough says so, and counts in
// taken the keys whose message the relay took.
func flood(t testing.TB, relay *testkit.Relay, to *user, taken *atomic.Int64, enough func() bool) {
	v, err := card.Verify([]byte(testkit.Get(t, relay.URL+"/card/"+to.did).Body))
	testkit.Must(t, err)
	grant, err := card.VerifyGrant(v.Card().Contact, v.DID(), time.Now())
	testkit.Must(t, err)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for !enough() && t.Context().Err() == nil {
				var last testkit.Response
				for _, item := range junk(t, v.Card(), grant.Grant().GID) {
					last, _ = testkit.TryHTTP(http.MethodPost, relay.URL+"/send", item)
				}
				if last.Status == http.StatusOK {
					taken.Add(1)
				}
			}
		})
	}
	wg.Wait()
}

func TestAFloodShutsOutNoOneWhoWasLetIn(t *testing.T) {
	testkit.SkipIfShort(t, "it sends a flood")
	t.Parallel()
	const keys = 5000
	relay := testkit.StartRelay(t)
	contact, shop := friends(t, relay.URL)
	invited := newUser(t, relay.URL)
	shop.run("grant", "new", "--uses", "10000")
	private := shop.run("grant", "new", "--uses", "1", "--private")
	var notices atomic.Int64
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "new message") {
			notices.Add(1)
		}
	}))
	defer webhook.Close()
	agent := shop.agent("--notify", webhook.URL)
	invited.agent()
	before := agent.Usage(t).WrittenBytes

	var taken atomic.Int64
	var through atomic.Bool
	flooded := make(chan struct{})
	go func() {
		defer close(flooded)
		flood(t, relay, shop, &taken, func() bool { return through.Load() && taken.Load() >= keys })
	}()
	t.Cleanup(func() { <-flooded })
	agent.WaitFor(t, "New strangers are refused")
	contact.dm(shop, "from a contact")
	_, _, _ = invited.Try(t, "contact", "dm", shop.did, "with a private grant", "--connect", private) // If the mailbox is full just now, its agent retries.
	testkit.Eventually(t, "both are through", func() bool {
		return contact.statuses() == "delivered" && invited.statuses("--offline") == "held"
	})
	t.Logf("both were through after %d junk messages", taken.Load())
	through.Store(true)
	<-flooded
	shop.wantInbox("from a contact")

	perThousand := testkit.MiB(agent.Usage(t).WrittenBytes-before) * 1000 / float64(taken.Load())
	lines := strings.Count(agent.Log(), "\n")
	t.Logf("%d junk messages, each after a redeem: %.2f MiB written for each 1,000, %d lines of log, %d notices", taken.Load(), perThousand, lines, notices.Load())
	if perThousand > 2 || lines > 60 || notices.Load() != 1 {
		t.Errorf("the flood cost too much:\n%.4000s", agent.Log())
	}
	wantText(t, shop.run("contact", "reject", "--all"), "Strangers rejected: 201.")
}

// BenchmarkInboxAfterAFlood times `inbox` three times, with a mailbox full of junk.
func BenchmarkInboxAfterAFlood(b *testing.B) {
	relay := testkit.StartRelay(b)
	shop := newUser(b, relay.URL)
	var taken atomic.Int64
	flood(b, relay, shop, &taken, func() bool { return taken.Load() >= 490 })
	relay.Kill()
	relay.Args = append(relay.Args, "--rate-limit", "10") // The answers meet the usual limit.
	relay.Start(b)
	for _, run := range []string{"first", "second", "third"} {
		start := time.Now()
		shop.run("inbox")
		b.ReportMetric(time.Since(start).Seconds(), "s/"+run)
	}
}
