package visit

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"

	"relayd/internal/agent/browser"
	"relayd/internal/pages"
	"relayd/internal/wire/did"
)

// browserSite decides what a place's page can load.
func (t trip) browserSite(p place) browser.Site {
	if p.site == nil {
		return browser.Site{URL: p.url, Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if browser.SameOrigin(r.URL, p.url) {
				return t.client.RoundTrip(r)
			}
			// Not even our own relay, which may let loopback publish.
			return t.options.Client.RoundTrip(r)
		})}
	}
	return browser.Site{URL: p.url, Version: p.site.Version().Sig, Transport: t.sealed(p)}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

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
