package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

const (
	// A request that is told to slow down is tried maxTries times, if no pause
	// asked for is over maxPause.
	maxTries = 6
	maxPause = 10 * time.Second
	// expectAbove is the size from which a body waits for the relay's go-ahead,
	// so that a refusal costs no upload.
	expectAbove = 256 << 10
	// maxAnswerBytes bounds an answer that carries no document.
	maxAnswerBytes = 64 << 10
)

// A Relay calls one relay. A refusal is an *api.Error, and no answer is an
// [*UnreachableError]. Redirects are not followed.
type Relay struct {
	URL    string
	client *Client
}

// Relay returns the relay at url. It is guarded, unless c trusts it.
func (c *Client) Relay(url string) *Relay {
	return &Relay{URL: strings.TrimRight(url, "/"), client: c}
}

// TrustedRelay is [Client.Relay] for a URL that [Client.Trusting] may be given.
func (c *Client) TrustedRelay(url string) *Relay { return c.Trusting(url).Relay(url) }

// Progress is told how many bytes of an upload have gone. A retry starts over.
type Progress func(sent, total int64)

// A call is one request. With a body it is a POST.
type call struct {
	url     string
	body    []byte
	token   func() string
	limit   int64
	timeout time.Duration
	// longPoll is how long the relay is asked to hold the request.
	longPoll time.Duration
	progress Progress
}

func (r *Relay) do(ctx context.Context, c call) ([]byte, error) {
	for try := 1; ; try++ {
		body, err := r.client.once(ctx, relayTransport{relay: r, longPoll: c.longPoll}, c)
		e, refused := errors.AsType[*api.Error](err)
		if !refused || (e.Code != api.RateLimited && e.Code != api.Busy) || try == maxTries || e.RetryAfter > maxPause {
			return body, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(cmp.Or(e.RetryAfter, time.Second)):
		}
	}
}

func (c *Client) once(ctx context.Context, via http.RoundTripper, call call) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, call.url, nil)
	if err != nil {
		return nil, err
	}
	if call.body != nil {
		req.Method, req.ContentLength = http.MethodPost, int64(len(call.body))
		req.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(&upload{body: bytes.NewReader(call.body), progress: call.progress}), nil
		}
		req.Body, _ = req.GetBody()
		req.Header.Set("Content-Type", "application/json")
		if len(call.body) > expectAbove {
			req.Header.Set("Expect", "100-continue")
		}
	}
	if call.token != nil {
		req.Header.Set("Authorization", "Bearer "+call.token())
	}
	h := c.HTTP()
	h.Transport, h.Timeout = via, cmp.Or(call.timeout, callTimeout)
	h.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return exchange(h, req, cmp.Or(call.limit, maxAnswerBytes))
}

type upload struct {
	body     *bytes.Reader
	progress Progress
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if u.progress != nil && n > 0 {
		u.progress(u.body.Size()-int64(u.body.Len()), u.body.Size())
	}
	return n, err
}

func decode[T any](ctx context.Context, r *Relay, c call) (answer T, err error) {
	body, err := r.do(ctx, c)
	if err != nil {
		return answer, err
	}
	if err := canon.Unmarshal(body, &answer); err != nil {
		return answer, r.notARelay()
	}
	return answer, nil
}

func (r *Relay) notARelay() error {
	return fmt.Errorf("%s does not answer as a relay does; check the URL", r.URL)
}

// Info is the relay's unsigned word about itself.
func (r *Relay) Info(ctx context.Context) (api.Info, error) {
	info, err := decode[api.Info](ctx, r, call{url: r.URL + "/info"})
	if Status(err) == http.StatusNotFound {
		return info, r.notARelay()
	}
	return info, err
}

// Site fetches id's site, which may be a withdrawal, and verifies it as id's.
func (r *Relay) Site(ctx context.Context, id did.DID) (*site.Verified, error) {
	raw, err := r.do(ctx, call{url: r.URL + "/site/" + id.String(), limit: site.MaxLimits.Bytes, timeout: siteTimeout})
	if err != nil {
		return nil, err
	}
	v, err := site.Verify(raw, site.MaxLimits)
	if err == nil && v.DID() != id {
		err = fmt.Errorf("it is signed by %s, not by %s", v.DID(), id)
	}
	if err != nil {
		return nil, fmt.Errorf("the site from %s fails verification: %w; try another relay", r.URL, err)
	}
	return v, nil
}

// HasSite reports whether the relay says that v is the envelope it has, which
// costs no download. It is false on any failure.
func (r *Relay) HasSite(ctx context.Context, v *site.Verified) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/site/"+v.DID().String(), nil)
	if err != nil {
		return false
	}
	req.Header.Set("If-None-Match", v.Version().ETag())
	resp, err := r.RoundTrip(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusNotModified
}

// Card fetches id's card and verifies it as id's.
func (r *Relay) Card(ctx context.Context, id did.DID) (*card.Verified, error) {
	raw, err := r.do(ctx, call{url: r.URL + "/card/" + id.String(), limit: card.MaxBytes})
	if err != nil {
		return nil, err
	}
	v, err := card.Verify(raw)
	if err == nil && v.DID() != id {
		err = fmt.Errorf("it is signed by %s, not by %s", v.DID(), id)
	}
	if err != nil {
		return nil, fmt.Errorf("the card from %s fails verification: %w; try another relay", r.URL, err)
	}
	return v, nil
}

// PostSite publishes a site's envelope. progress may be nil.
func (r *Relay) PostSite(ctx context.Context, envelope []byte, progress Progress) (api.Published, error) {
	return r.publish(ctx, call{url: r.URL + "/site", body: envelope, timeout: siteTimeout, progress: progress})
}

// PostCard publishes a card's envelope.
func (r *Relay) PostCard(ctx context.Context, envelope []byte) (api.Published, error) {
	return r.publish(ctx, call{url: r.URL + "/card", body: envelope})
}

func (r *Relay) publish(ctx context.Context, c call) (api.Published, error) {
	published, err := decode[api.Published](ctx, r, c)
	if err == nil && published.DID.IsZero() {
		err = r.notARelay()
	}
	return published, err
}
