// Package mesh_test runs meshes of real relayd processes.
package mesh_test

import (
	"crypto/rand"
	"flag"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/relay/mesh"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timers, so more can run than there are cores.
	// A -parallel on the command line is parsed later, and wins.
	_ = flag.Set("test.parallel", "5")
	m.Run()
}

// listening starts a relay whose mesh port is the same at every restart.
func listening(t testing.TB, flags ...string) *testkit.Relay {
	t.Helper()
	_, port, _ := net.SplitHostPort(testkit.FreeAddr(t))
	return testkit.StartRelay(t, append([]string{"--mesh-listen", "/ip4/127.0.0.1/tcp/" + port}, flags...)...)
}

// member is a listening relay that is told of one other, and has connected.
func member(t testing.TB, of *testkit.Relay) *testkit.Relay {
	t.Helper()
	return connected(t, listening(t, "--peer", of.Info(t).Addrs[0]))
}

// dialer is a [member] that listens nowhere.
func dialer(t testing.TB, of *testkit.Relay) *testkit.Relay {
	t.Helper()
	return connected(t, testkit.StartRelay(t, "--peer", of.Info(t).Addrs[0]))
}

func connected(t testing.TB, r *testkit.Relay) *testkit.Relay {
	t.Helper()
	testkit.Eventually(t, "the relay has a circuit address", func() bool {
		return slices.ContainsFunc(r.Info(t).Addrs, func(addr string) bool { return strings.Contains(addr, "/p2p-circuit") })
	})
	return r
}

func peers(t testing.TB, r *testkit.Relay) []p2p.Peer {
	t.Helper()
	var report struct {
		Peers []p2p.Peer `json:"peers"`
	}
	r.CLI.JSON(t, &report, "mesh", "peers", "--data", r.Data)
	return report.Peers
}

func knows(t testing.TB, r *testkit.Relay, id string) bool {
	return slices.ContainsFunc(peers(t, r), func(p p2p.Peer) bool { return p.ID == id })
}

func resolve(t testing.TB, r *testkit.Relay, id did.DID) (s mesh.Resolution) {
	t.Helper()
	// It reports, and then fails, if it finds nothing.
	out, _, err := r.CLI.Try(t, "mesh", "resolve", id.String(), "--json", "--data", r.Data)
	testkit.Must(t, json.Unmarshal([]byte(out), &s))
	if found := s.Site != nil || s.Card != nil; found != (err == nil) {
		t.Fatalf("mesh resolve ended with %v after %s", err, out)
	}
	return s
}

// envelope signs a site of one page, or with no text a withdrawal.
func envelope(t testing.TB, key did.Key, ts int64, text string) []byte {
	t.Helper()
	var content site.Content
	if text != "" {
		content.Files = map[string][]byte{site.Index: []byte(text)}
	}
	raw, err := site.Sign(key, ts, content)
	testkit.Must(t, err)
	return raw
}

// noise is text that does not compress.
func noise(size int) string {
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(rand.Text())
	}
	return b.String()[:size]
}

func publish(t testing.TB, to *testkit.Relay, key did.Key, ts int64, text string) {
	t.Helper()
	testkit.HTTP(t, http.MethodPost, to.URL+"/site", envelope(t, key, ts, text)).Want(t, http.StatusOK)
}

func page(t testing.TB, at *testkit.Relay, id did.DID) testkit.Response {
	t.Helper()
	return testkit.Get(t, at.URL+"/"+id.ZKey()+"/")
}

func stale(r testkit.Response) bool { return r.Header.Get(api.StaleHeader) != "" }

// serves waits until a relay gives text as a fresh page.
func serves(t testing.TB, at *testkit.Relay, id did.DID, text string) {
	t.Helper()
	testkit.Eventually(t, "the relay serves "+text[:min(len(text), 40)], func() bool {
		r := page(t, at, id)
		return r.Status == http.StatusOK && r.Body == text && !stale(r)
	})
}

// within logs how long f takes. Only the long form, which is for a quiet
// machine, holds it to the bound.
func within(t testing.TB, bound time.Duration, what string, f func()) {
	t.Helper()
	began := time.Now()
	f()
	took := time.Since(began).Round(time.Millisecond)
	if testkit.Long() && took > bound {
		t.Errorf("%s took %s, want at most %s", what, took, bound)
	} else {
		t.Logf("%s: %s", what, took)
	}
}
