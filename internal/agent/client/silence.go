package client

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"relayd/internal/silence"
)

const (
	// maxSilence is how long a relay that is running may leave a request unanswered.
	maxSilence = 2 * time.Minute
	// skipSilentFor is how long requests to a relay fail at once after it gave no
	// answer. A command with several requests to make then waits only once.
	skipSilentFor = 3 * time.Second
)

// RoundTrip sends one request to the relay, and gives up after 10 s if the relay
// has stopped answering. Every request to a relay must go through it.
func (r *Relay) RoundTrip(req *http.Request) (*http.Response, error) {
	return relayTransport{relay: r}.RoundTrip(req)
}

type relayTransport struct {
	relay *Relay
	// longPoll is how long the relay was asked to hold the request.
	longPoll time.Duration
}

func (t relayTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	r := t.relay
	if err := r.client.silent.recentFailure(r.URL); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	resp, err := silence.Watch{Transport: r.client, Probe: r.probe, Expected: t.longPoll, Limit: maxSilence}.RoundTrip(req)
	op, isOp := errors.AsType[*net.OpError](err)
	if dialTimedOut := isOp && op.Timeout() && req.Context().Err() == nil; dialTimedOut || errors.Is(err, silence.ErrNoAnswer) {
		r.client.silent.add(r.URL, err)
	}
	return resp, err
}

// probe asks for /info, which a proxy passes on to the relay itself. It uses a
// new connection, since over HTTP/2 it would queue behind a slow upload.
func (r *Relay) probe(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/info", nil)
	if err != nil {
		return false
	}
	req.Header.Set("User-Agent", userAgent)
	transport := r.client.transportFor(req).Clone()
	transport.DisableKeepAlives = true
	resp, err := transport.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	return err == nil
}

// silentRelays remembers, by URL, the relays that have just failed to answer.
type silentRelays struct {
	mu       sync.Mutex
	failures map[string]timedFailure
}

type timedFailure struct {
	at  time.Time
	err error
}

func (f timedFailure) expired() bool { return time.Since(f.at) > skipSilentFor }

func (s *silentRelays) add(url string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.failures, func(_ string, f timedFailure) bool { return f.expired() })
	s.failures[url] = timedFailure{time.Now(), err}
}

func (s *silentRelays) recentFailure(url string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.failures[url]; !f.expired() {
		return f.err
	}
	return nil
}
