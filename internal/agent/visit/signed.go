package visit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"relayd/internal/agent/browser"
	"relayd/internal/pages"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// siteTimeout bounds fetching an envelope, and checkTimeout asking after one.
const (
	siteTimeout  = 2 * time.Minute
	checkTimeout = 10 * time.Second
)

// fetchSite returns the verified site at a. It asks the gateway every time, and
// never goes back from an envelope that it holds.
func (t trip) fetchSite(ctx context.Context, a address) (*site.Verified, error) {
	current, held := t.sites.GetIfPresent(a.did)
	if !held || !t.unchanged(ctx, a, current) {
		ctx, cancel := context.WithTimeout(ctx, siteTimeout)
		defer cancel()
		fetched, err := t.client.Relay(a.origin()).Site(ctx, a.did)
		if err != nil {
			return nil, err
		}
		if !held || fetched.Version().Compare(current.Version()) > 0 {
			current = fetched
			t.sites.Set(a.did, fetched)
		}
	}
	if current.Withdrawn() {
		return nil, fmt.Errorf("%s withdrew its site on %s; you can still write to that DID", a.did, current.Version().Time().Format(time.DateOnly))
	}
	return current, nil
}

// unchanged reports whether the gateway says that it still has this envelope.
// Any trouble is left for the full request to explain.
func (t trip) unchanged(ctx context.Context, a address, held *site.Verified) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.origin()+"/site/"+a.did.String(), nil)
	if err != nil {
		return false
	}
	req.Header.Set("If-None-Match", held.Version().ETag())
	resp, err := t.client.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusNotModified
}

// route returns the file that a signed place names. A folder's URL gets its slash.
func (p place) route() (file string, err error) {
	_, rest := pages.SplitPath(p.url.Path)
	route := pages.Resolve(pages.InMemory{Verified: p.site}, rest)
	switch route.Status {
	case http.StatusOK:
		return route.File, nil
	case http.StatusMovedPermanently:
		p.url.Path, p.url.RawPath = p.url.Path+"/", ""
		return p.route()
	}
	paths := filePaths(p.site)
	return "", fmt.Errorf("the site has nothing at %.200q; its files include %.100q", rest, paths[:min(len(paths), 10)])
}

var errOutside = errors.New("it is outside the signed site")

// sealed is all that a signed site's page can load: its own files, our own
// copy of the gateway's scripts, and documents that we have verified.
func (t trip) sealed(p place) http.RoundTripper {
	files, scripts := pages.Handler(p.site), pages.Scripts()
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		switch first, rest := pages.SplitPath(r.URL.Path); {
		case !browser.SameOrigin(r.URL, p.url):
			return nil, errOutside
		case first == p.did.ZKey():
			files.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, pages.ScriptPrefix):
			scripts.ServeHTTP(w, r)
		case first == "site" || first == "card":
			t.serveDocument(w, r, p, first, strings.TrimPrefix(rest, "/"))
		default:
			return nil, errOutside
		}
		return w.Result(), nil
	})
}

func (t trip) serveDocument(w http.ResponseWriter, r *http.Request, p place, kind, subject string) {
	pages.SharedOrigin.SetHeaders(w.Header())
	if r.Method == http.MethodOptions {
		pages.Preflight(w)
		return
	}
	document, err := t.document(r.Context(), p, kind, subject)
	if err != nil {
		http.Error(w, "No verified document is there.", http.StatusNotFound) // The gateway's words stay out.
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(document) // The writer is in memory.
}

func (t trip) document(ctx context.Context, p place, kind, subject string) ([]byte, error) {
	id, err := did.ParseTyped(subject)
	if err != nil {
		return nil, err
	}
	gateway := t.client.Relay(p.origin())
	switch {
	case kind == "card":
		verified, err := gateway.Card(ctx, id)
		if err != nil {
			return nil, err
		}
		return verified.Bytes(), nil
	case id == p.did:
		return p.site.Bytes(), nil
	default:
		verified, err := gateway.Site(ctx, id)
		if err != nil {
			return nil, err
		}
		return verified.Bytes(), nil
	}
}
