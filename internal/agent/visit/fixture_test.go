package visit

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/browser"
	"relayd/internal/agent/client"
	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

var owner, other, guild = did.NewKey(), did.NewKey(), did.NewKey()

// A host is a gateway or an origin on loopback that says whatever it is told to.
type host struct {
	URL    string
	mu     sync.Mutex
	routes map[string]http.Handler
	asked  []string
}

func newHost(t testing.TB) *host {
	h := &host{routes: map[string]http.Handler{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.asked = append(h.asked, r.Method+" "+r.URL.Path)
		route := h.routes[r.URL.Path]
		h.mu.Unlock()
		if route == nil {
			route = http.NotFoundHandler()
		}
		route.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	h.URL = server.URL
	return h
}

// handle sets a path's handler. nil makes it a 404.
func (h *host) handle(path string, handler http.Handler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.routes[path] = handler
}

func (h *host) serve(path, body string) { h.handle(path, content("", body)) }

func content(contentType, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if contentType != "" {
			w.Header().Set("Content-Type", contentType)
		}
		_, _ = w.Write([]byte(body))
	})
}

func (h *host) requests() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.asked, "\n")
}

func (h *host) publish(key did.Key, ts int64, files map[string]string) {
	h.serve("/site/"+key.DID().String(), signedSite(key, ts, files))
}

// newVisitor's own relay is the first host. It may reach the others too.
func newVisitor(t testing.TB, hosts ...*host) *Visitor {
	var urls []string
	for _, h := range hosts {
		urls = append(urls, h.URL)
	}
	v := New(Options{
		Client: client.New(false), Browser: browser.Options{Timeout: 90 * time.Second},
		Relays: func() (string, []string, error) { return urls[0], urls, nil },
	})
	t.Cleanup(func() { testkit.Must(t, v.Close()) })
	return v
}

func needChromium(t testing.TB) {
	t.Helper()
	testkit.SkipIfShort(t, "it drives a browser")
	if _, err := browser.Find(""); err != nil {
		testkit.Missing(t, "chromium")
	}
}

func text(raw []byte, err error) string {
	if err != nil {
		panic(err)
	}
	return string(raw)
}

func signedSite(key did.Key, ts int64, files map[string]string) string {
	c := site.Content{Files: map[string][]byte{}}
	for path, body := range files {
		c.Files[path] = []byte(body)
	}
	return text(site.Sign(key, ts, c))
}

func signedCard(key did.Key, c card.Card) string { return text(card.Sign(key, 1, c)) }

func grant(key did.Key, life time.Duration) string {
	return text(card.SignGrant(key, card.Grant{GID: "g", Uses: 5, Exp: card.Expiry(time.Now().Add(life).Unix())}))
}

func membership(of did.Key) jsontext.Value {
	return jsontext.Value(text(card.SignMembership(guild, card.Membership{AgentDID: of.DID(), Role: "clerk", Name: "Guild"})))
}

// toolPage is a page with one tool, "run".
func toolPage(execute string) string {
	return `<script>navigator.modelContext.registerTool({name: "run", description: "d", execute: ` + execute + `})</script>`
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}
