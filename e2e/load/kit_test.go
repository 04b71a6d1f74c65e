//go:build linux

// Package load_test puts the real binary under load. Its benchmarks, which
// scripts/bench runs, compare it with other servers. Its tests are the drills,
// which scripts/drill runs at full size.
package load_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// fullSite is text whose envelope just fits the default limit.
	fullSite = 8*mib - 32*kib
)

var words = func() (list []string) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		word := make([]byte, 2+random.IntN(8))
		for i := range word {
			word[i] = "eeettaaooiinnsshhrdlcumwfgypb"[random.IntN(29)]
		}
		list = append(list, string(word))
	}
	return list
}()

// prose is made-up text that compresses to about a third, as pages do.
func prose(seed, size int) []byte {
	choose := rand.NewZipf(rand.New(rand.NewPCG(2, uint64(seed))), 1.1, 2, uint64(len(words)-1))
	text := fmt.Appendf(make([]byte, 0, size+16), "<!doctype html><title>%d</title><p>", seed)
	for len(text) < size {
		text = append(append(text, words[choose.Uint64()]...), ' ')
	}
	return text[:size]
}

// noise does not compress, as photos do not.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return data
}

type files = map[string][]byte

// withFiller adds pages of 64 KiB until content holds about size bytes.
func withFiller(content files, size int) files {
	for _, body := range content {
		size -= len(body)
	}
	for i := 0; size > 0; i, size = i+1, size-64*kib {
		content[fmt.Sprintf("more/%d.html", i)] = prose(-1-i, min(size, 64*kib))
	}
	return content
}

func envelope(t testing.TB, key did.Key, ts int64, content files) []byte {
	t.Helper()
	raw, err := site.Sign(key, ts, site.Content{Files: content})
	testkit.Must(t, err)
	return raw
}

// postPatiently sends a body until the relay is no longer too busy for it.
func postPatiently(url string, body []byte, headers ...string) (testkit.Response, error) {
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(time.Second) {
		r, err := testkit.TryHTTP(http.MethodPost, url, body, headers...)
		// A refusal can close the connection before the client has read it.
		if busy := err != nil || r.Status == http.StatusTooManyRequests; !busy || time.Now().After(deadline) {
			return r, err
		}
	}
}

// post is [postPatiently] for a body that the relay must accept.
func post(url string, body []byte, headers ...string) error {
	r, err := postPatiently(url, body, headers...)
	if err == nil && r.Status != http.StatusOK {
		err = fmt.Errorf("POST %s: %d %s", url, r.Status, r.Body)
	}
	return err
}

// publish returns the path of a new site's front page.
func publish(t testing.TB, r *testkit.Relay, content files) string {
	t.Helper()
	key := did.NewKey()
	testkit.Must(t, post(r.URL+"/site", envelope(t, key, 1, content)))
	return front(key)
}

func front(key did.Key) string { return "/" + key.DID().ZKey() + "/" }

// inParallel calls f for 0 to n-1, from so many clients.
func inParallel(t testing.TB, n, clients int, f func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(clients)
	for i := range n {
		group.Go(func() error { return f(i) })
	}
	testkit.Must(t, group.Wait())
}

// publishMany publishes n sites, and returns the paths of their front pages.
func publishMany(t testing.TB, r *testkit.Relay, n int, content func(i int) files) []string {
	t.Helper()
	paths := make([]string, n)
	inParallel(t, n, 16, func(i int) error {
		key := did.NewKey()
		raw, err := site.Sign(key, 1, site.Content{Files: content(i)})
		if err != nil {
			return err
		}
		paths[i] = front(key)
		return post(r.URL+"/site", raw)
	})
	return paths
}

// shows is an error unless url gives exactly page.
func shows(url string, page []byte) error { return showsAs("", url, page) }

// showsAs is [shows] with another Host header, such as that of a site's origin.
func showsAs(host, url string, page []byte) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Host = host
	resp, err := testkit.Client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(resp.Body, 200))
		return fmt.Errorf("GET %s: %d %s", url, resp.StatusCode, said)
	}
	rest := expected(page)
	if _, err := io.Copy(&rest, resp.Body); err != nil {
		return fmt.Errorf("GET %s: %w", url, err)
	}
	if len(rest) > 0 {
		return fmt.Errorf("GET %s: the body is %d bytes short", url, len(rest))
	}
	return nil
}

// expected is the part of a body that is yet to come. Comparing as it arrives
// matters: holding a hundred large bodies stalls this process for a second, and
// a drill would blame the relay.
type expected []byte

func (e *expected) Write(p []byte) (int, error) {
	rest, ok := bytes.CutPrefix(*e, p)
	if !ok {
		return 0, fmt.Errorf("the body is wrong at %.200q", p)
	}
	*e = rest
	return len(p), nil
}

func hostOf(r *testkit.Relay) string { return strings.TrimPrefix(r.URL, "http://") }

// secure restarts a relay with HTTPS for 127.0.0.1, and returns its URL and a
// client that trusts it. Plain HTTP goes on under the name localhost.
func secure(t testing.TB, r *testkit.Relay) (url string, client *http.Client) {
	addr := testkit.FreeAddr(t)
	ca := acmetest.Start(t, hostOf(r), addr, 0)
	r.Stop(t)
	r.Args = append(r.Args, "--domain", "127.0.0.1", "--publish", "open", "--tls-listen", addr, "--tls-ca", ca.Directory, "--tls-ca-roots", ca.RootsFile)
	r.Start(t)
	r.URL, url, client = strings.Replace(r.URL, "127.0.0.1", "localhost", 1), "https://"+addr, ca.Client("")
	testkit.Eventually(t, "the relay has its certificate", func() bool {
		resp, err := client.Get(url + "/health")
		return err == nil && resp.Body.Close() == nil
	})
	return url, client
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// peakMemory samples a process's anonymous memory until its result is asked for.
func peakMemory(p *testkit.Process) (result func() uint64) {
	peak := peakUsage(p)
	return func() uint64 { return peak().Anonymous }
}

// peakUsage is [peakMemory] for both the anonymous and the resident memory.
func peakUsage(p *testkit.Process) (result func() testkit.Usage) {
	stop, peak := make(chan struct{}), make(chan testkit.Usage, 1)
	go func() {
		for most := (testkit.Usage{}); ; {
			u, _ := p.TryUsage() // A process that has ended holds nothing.
			most.Anonymous, most.Resident = max(most.Anonymous, u.Anonymous), max(most.Resident, u.Resident)
			select {
			case <-time.After(2 * time.Millisecond):
				if !p.Exited() {
					continue
				}
			case <-stop:
			}
			peak <- most
			return
		}
	}()
	return func() testkit.Usage {
		close(stop)
		return <-peak
	}
}
