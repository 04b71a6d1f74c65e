package visit

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"

	"relayd/internal/agent/browser"
	"relayd/internal/pages"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// browserSite decides what a place's page can load.
func (t visit) browserSite(p place) browser.Site {
	if p.site == nil {
		return browser.Site{URL: p.url, Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if browser.SameOrigin(r.URL, p.url) {
				return t.client.RoundTrip(r)
			}
			// Not even our own relay, which may let loopback publish.
			return t.options.Client.RoundTrip(r)
		})}
	}
	return browser.Site{URL: p.url, Version: p.site.Head().Sig, Transport: t.signedOnly(p)}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var errOutside = errors.New("it is outside the signed site")

// signedOnly is all that a signed site's page can load: its own files, our own
// copy of the gateway's scripts, and documents that we have verified.
func (t visit) signedOnly(p place) http.RoundTripper {
	scripts := pages.Scripts()
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		first, rest := pages.SplitPath(r.URL.Path)
		subject, notDID := did.ParseTyped(strings.TrimPrefix(rest, "/"))
		switch {
		case !browser.SameOrigin(r.URL, p.url):
			return nil, errOutside
		case strings.HasPrefix(r.URL.Path, pages.ScriptPrefix):
			scripts.ServeHTTP(w, r)
		case (first == "site" || first == "card") && notDID == nil:
			serveDocument(w, r, p, first, subject)
		case first == p.did.ZKey() || p.kind != pages.UnderPath:
			return t.serveFile(r, p)
		default:
			return nil, errOutside
		}
		return w.Result(), nil
	})
}

// serveFile fails the request if a blob does, so that a page never gets a part of
// a file, or a gateway's words, in place of the file.
func (t visit) serveFile(r *http.Request, p place) (*http.Response, error) {
	w := &boundedRecorder{ResponseRecorder: httptest.NewRecorder()}
	server := t.server(r.Context(), p)
	read := server.Read
	server.Read = func(blob site.Blob) (data []byte, err error) {
		if data, err = read(blob); err != nil {
			w.fail(err)
		}
		return data, err
	}
	server.ServeHTTP(w, r)
	if err := w.err.Load(); err != nil {
		return nil, *err
	}
	return w.Result(), nil
}

// A boundedRecorder stops a response that the browser would refuse for its size,
// before the rest of its blobs are fetched.
type boundedRecorder struct {
	*httptest.ResponseRecorder
	// err is atomic, since http.ServeContent reads several ranges in a goroutine.
	err atomic.Pointer[error]
}

func (w *boundedRecorder) fail(err error) { w.err.CompareAndSwap(nil, &err) }

func (w *boundedRecorder) Write(p []byte) (int, error) {
	stated, _ := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64) // With none, it is 0.
	if max(stated, int64(w.Body.Len()+len(p))) > browser.MaxResourceBytes {
		w.fail(browser.ErrResourceTooLarge)
		return 0, browser.ErrResourceTooLarge
	}
	return w.ResponseRecorder.Write(p)
}

func serveDocument(w http.ResponseWriter, r *http.Request, p place, kind string, subject did.DID) {
	pages.UnderPath.SetHeaders(w.Header(), r)
	if r.Method == http.MethodOptions {
		pages.Preflight(w)
		return
	}
	document, err := fetchDocument(r.Context(), p, kind, subject)
	if err != nil {
		http.Error(w, "No verified document is there.", http.StatusNotFound) // The gateway's words stay out.
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(document) // The writer is in memory.
}

func fetchDocument(ctx context.Context, p place, kind string, id did.DID) ([]byte, error) {
	switch {
	case kind == "card":
		verified, err := p.site.gateway.Card(ctx, id)
		if err != nil {
			return nil, err
		}
		return verified.Bytes(), nil
	case id == p.did && !p.site.Head().HasTwin():
		return p.site.Bytes(), nil
	default:
		verified, err := p.site.gateway.WholeSite(ctx, id)
		if err != nil {
			return nil, err
		}
		return verified.Bytes(), nil
	}
}
