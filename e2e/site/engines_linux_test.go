package site_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/browsertest"
)

// An otherBrowser is an [anyTab] for Firefox or WebKit.
type otherBrowser struct {
	t *testing.T
	*browsertest.Browser
}

func eachOtherBrowser(t *testing.T, test func(t *testing.T, b otherBrowser)) {
	for _, engine := range []browsertest.Engine{browsertest.Firefox, browsertest.WebKit} {
		t.Run(string(engine), func(t *testing.T) { test(t, otherBrowser{t, browsertest.Open(t, engine, browsertest.Options{})}) })
	}
}

func (b otherBrowser) visit(address string)           { b.Go(address) }
func (b otherBrowser) reload()                        { b.Reload() }
func (b otherBrowser) typeInto(selector, text string) { b.Type(selector, text) }

// run returns before the expression can leave the page.
func (b otherBrowser) run(expression string) { b.Eval("void setTimeout(() => ("+expression+"))", nil) }

func (b otherBrowser) until(expression string) {
	b.t.Helper()
	b.Until(`document.readyState === "complete" && (` + expression + ")")
}

func (b otherBrowser) want(expression, want string) {
	b.t.Helper()
	var got string
	if err := b.TryEval("String(await ("+expression+"))", &got); err != nil || got != want {
		b.t.Errorf("%s\n got %q (%v)\nwant %q", expression, got, err, want)
	}
}

// A violationLog is a proxy before a relay that asks browsers to report what the
// policy refuses, since these two browsers do not offer their consoles.
type violationLog struct {
	port    string
	mu      sync.Mutex
	reports []string
}

func startViolationLog(t *testing.T, relay *testkit.Relay) *violationLog {
	const reportPath = "/violation-report"
	target, err := url.Parse(relay.URL)
	testkit.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		if policy := r.Header.Get("Content-Security-Policy"); policy != "" {
			r.Header.Set("Content-Security-Policy", policy+"; report-uri "+reportPath)
		}
		return nil
	}
	log := &violationLog{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != reportPath {
			proxy.ServeHTTP(w, r)
			return
		}
		report, _ := io.ReadAll(r.Body)
		log.mu.Lock()
		defer log.mu.Unlock()
		log.reports = append(log.reports, string(report))
	}))
	t.Cleanup(server.Close)
	log.port = server.URL[strings.LastIndex(server.URL, ":"):]
	return log
}

// through is an address of the relay, by way of the proxy.
func (log *violationLog) through(t *testing.T, address string) string {
	u, err := url.Parse(address)
	testkit.Must(t, err)
	u.Host = u.Hostname() + log.port
	return u.String()
}

// wantNone causes one violation, to show that reports arrive, and requires that there was no other.
func (log *violationLog) wantNone(b otherBrowser) {
	b.t.Helper()
	const host = "refused.localhost"
	isOurs := func(report string) bool { return strings.Contains(report, host) }
	b.run(`new Image().src = "http://` + host + log.port + `/"`)
	var reports []string
	testkit.Eventually(b.t, "a violation is reported", func() bool {
		log.mu.Lock()
		defer log.mu.Unlock()
		reports, log.reports = append(reports, log.reports...), nil
		return slices.ContainsFunc(reports, isOurs)
	})
	for _, report := range slices.DeleteFunc(reports, isOurs) {
		b.t.Errorf("the policy refused %s", report)
	}
}

func TestFirefoxAndWebKit(t *testing.T) {
	testkit.SkipIfShort(t, "it drives browsers")
	relay := testkit.StartRelay(t)
	ordinary, app := newAuthor(t, relay).publish(t, ordinarySite(t)), newAuthor(t, relay).publish(t, appSite(t))
	relay.Run(t, "admin", "domain", "add", "harbour.test", ordinary.DID)
	eachOtherBrowser(t, func(t *testing.T, b otherBrowser) {
		log := startViolationLog(t, relay)
		// Tools also register on an origin that is not a secure context.
		b.visit("http://harbour.test" + log.port + "/scripts.html")
		b.until(`document.title !== "Test"`)
		b.want(`[isSecureContext, document.title]`, "false,registered")
		wantOrdinaryPages(b, log.through(t, ordinary.URL))
		wantOrdinaryPages(b, log.through(t, ordinary.OriginURL))
		wantAppWorks(b, app)
		b.visit(log.through(t, app.OriginURL))
		b.until(appStarted)
		log.wantNone(b)
	})
}

func TestPopularGeneratorsInFirefoxAndWebKit(t *testing.T) {
	testkit.NeedLong(t)
	relay := testkit.StartRelay(t)
	for _, s := range generatedSites {
		if !slices.Contains([]string{"next", "vitepress", "starlight"}, s.generator) {
			continue
		}
		t.Run(s.generator, func(t *testing.T) {
			site := newAuthor(t, relay).publish(t, filepath.Join(built(t, s.generator, s.program), "root"))
			eachOtherBrowser(t, func(t *testing.T, b otherBrowser) {
				log := startViolationLog(t, relay)
				address := log.through(t, site.OriginURL)
				s.browse(b, address)
				b.Screenshot(s.generator + "-search")
				s.rememberDark(b, address)
				log.wantNone(b)
			})
		})
	}
}
