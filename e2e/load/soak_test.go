//go:build linux

package load_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

func meshPort(t *testing.T) []string {
	_, port, _ := net.SplitHostPort(testkit.FreeAddr(t))
	return []string{"--mesh-listen", "/ip4/127.0.0.1/tcp/" + port}
}

// joined starts a relay, and waits until it is in another's mesh.
func joined(t *testing.T, other *testkit.Relay) *testkit.Relay {
	r := testkit.StartRelay(t, append(meshPort(t), "--peer", other.Info(t).Addrs[0])...)
	id := r.Info(t).PeerID
	testkit.Eventually(t, "the peer has joined", func() bool { return strings.Contains(other.Run(t, "mesh", "peers", "--json"), id) })
	return r
}

// A gauge must level off: its median over the last quarter of the soak may
// pass that over the second quarter by a fifth, and by slack.
type gauge struct {
	metric  string
	slack   float64
	samples []float64
}

func (g *gauge) sample(t *testing.T, metrics string) {
	_, rest, _ := strings.Cut(metrics, "\n"+g.metric+" ")
	var value float64
	_, err := fmt.Sscan(rest, &value)
	testkit.Must(t, err)
	g.samples = append(g.samples, value)
}

func (g *gauge) judge(t *testing.T) {
	var quarters []float64
	for i, n := 0, len(g.samples); i < 4; i++ {
		quarters = append(quarters, median(g.samples[i*n/4:(i+1)*n/4]))
	}
	t.Logf("%s, by quarter: %.0f", g.metric, quarters)
	if quarters[3] > quarters[1]*1.2+g.slack {
		t.Errorf("%s does not level off", g.metric)
	}
}

// Each round, a new peer joins and an old one is killed; every site is
// replaced and read through a peer; and mail crosses the mesh and is taken.
func TestDrillSoak(t *testing.T) {
	metricsAddr := testkit.FreeAddr(t)
	d := newDrill(t, append(meshPort(t), "--metrics-listen", metricsAddr)...)
	gauges := []*gauge{
		// The next collection's goal follows the live heap, and not the garbage.
		{metric: "go_memstats_next_gc_bytes", slack: scale(12.0, 2) * mib},
		{metric: "go_goroutines", slack: scale(60.0, 10)},
		{metric: "process_open_fds", slack: scale(20.0, 5)},
		{metric: "relayd_store_file_bytes", slack: scale(8.0, 0) * mib},
	}
	authors, box := make([]did.Key, scale(4, 20)), newMailbox(t, d.Relay)
	for i := range authors {
		authors[i] = did.NewKey()
	}
	peers := []*testkit.Relay{joined(t, d.Relay), joined(t, d.Relay)}
	round := 0
	page := func(author int) []byte { return prose(round*len(authors)+author, 32*kib) }
	d.during(t, func() {
		for end := time.Now().Add(scale(0, 20*time.Minute)); round < 4 || time.Now().Before(end); time.Sleep(scale(0, 2*time.Second)) {
			round++
			inParallel(t, len(authors), 4, func(i int) error {
				return post(d.URL+"/site", envelope(t, authors[i], int64(round), withFiller(files{site.Index: page(i)}, 128*kib)))
			})
			peer := joined(t, d.Relay)
			peers[0].Kill()
			peers = append(peers[1:], peer)
			for i, author := range authors {
				testkit.Eventually(t, "the new peer shows the site", func() bool { return shows(peer.URL+front(author), page(i)) == nil })
			}
			guest := publish(t, peer, files{site.Index: page(0)})
			testkit.Eventually(t, "the relay shows the peer's site", func() bool { return shows(d.URL+guest, page(0)) == nil })
			d.Run(t, "admin", "remove", strings.Trim(guest, "/")) // Or copies would rightly grow, up to their quota.

			var sent []string
			for i := range scale(10, 100) {
				sent = append(sent, strconv.Itoa(round)+"-"+strconv.Itoa(i))
				testkit.Must(t, post([]string{d.URL, peer.URL}[i%2]+"/send", encode(t, box.item(sent[i], 2*kib))))
			}
			if got := box.drain(t); !slices.Equal(got, sent) {
				t.Fatalf("round %d: received %v, want %v", round, got, sent)
			}
			metrics := testkit.Get(t, "http://"+metricsAddr+"/metrics").Want(t, http.StatusOK).Body
			for _, g := range gauges {
				g.sample(t, metrics)
			}
		}
	})
	t.Logf("%d rounds", round)
	for _, g := range gauges {
		g.judge(t)
	}
	d.crash(t)
	inParallel(t, len(authors), 1, func(i int) error { return shows(d.URL+front(authors[i]), page(i)) })
}
