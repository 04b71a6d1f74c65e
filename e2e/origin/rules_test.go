package origin_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"relayd/internal/pages"
	"relayd/internal/testkit"
	"relayd/internal/wire/siteaddr"
)

func TestRulesApplyInBothPlaces(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	s := host(t, relay, "baker", "index.html", "front", "new.html", "moved", "sorry.html", "sorry",
		"jp.html", "<meta charset=iso-2022-jp>\x1b$B%Q%s\x1b(B",
		"_redirects", "/old /new.html\n/out https://other.example/ 302\n/closed /sorry.html 410\n/lost /nothing 410\n"+
			"/ping /pong\n/pong /ping\n/app/* /index.html 200\n",
		"_headers", "/*\n  Cache-Control: max-age=3600\n")
	for base, prefix := range map[string]string{s.path: siteaddr.Path(s.DID), s.origin: ""} {
		wantHeaders(t, get(t, relay, base+"/old?a=b").Want(t, http.StatusMovedPermanently), "Location", prefix+"/new.html?a=b", "Cache-Control", "max-age=3600")
		app := get(t, relay, base+"/app/about").Want(t, http.StatusOK)
		wantIn(t, app.Body, "front")
		wantHeaders(t, get(t, relay, base+"/app/about", "If-None-Match", app.Header.Get("Etag")).Want(t, http.StatusNotModified), "Cache-Control", "max-age=3600")
		wantIn(t, get(t, relay, base+"/closed").Want(t, http.StatusGone).Body, "sorry")
		get(t, relay, base+"/lost").Want(t, http.StatusGone)
		wantHeaders(t, get(t, relay, base+"/jp.html"), "Content-Type", "text/html; charset=iso-2022-jp")
		for _, path := range []string{"/ping", "/_redirects", "/_headers"} {
			wantHeaders(t, get(t, relay, base+path).Want(t, http.StatusNotFound), "Cache-Control", "no-cache")
		}
	}
	wantHeaders(t, get(t, relay, s.origin+"/out").Want(t, http.StatusFound), "Location", "https://other.example/")
	get(t, relay, s.path+"/out").Want(t, http.StatusNotFound)
}

func TestNoRuleOrHostLiftsTheSandboxOrSetsACookie(t *testing.T) {
	t.Parallel()
	relay, open := testkit.StartRelay(t), testkit.StartRelay(t, "--sites-own-policy")
	files := []string{"index.html", "front", "worker.js", "", "_redirects", "/go/* /:splat?to=:splat\n", "_headers", `/*
  Content-Security-Policy: default-src *
  Content-Type: text/x-own
  Set-Cookie: a=b
  Service-Worker-Allowed: /
  Strict-Transport-Security: max-age=1; includeSubDomains
  Clear-Site-Data: "cookies"
  Content-Length: 1
  Relayd-Did: did:key:zOther
  X-Content-Type-Options: sniff
  X-Robots-Tag: noindex
  X-Robots-Tag: all` + "\rSet-Cookie: c=d\n"}
	s, trusted := host(t, relay, "baker", files...), host(t, open, "baker", files...)
	relay.Run(t, "admin", "domain", "add", "bread.localhost", s.String())

	check := func(resp testkit.Response, sandbox, ownPolicy bool) {
		t.Helper()
		wantHeaders(t, resp, "Set-Cookie", "", "Service-Worker-Allowed", "", "Strict-Transport-Security", "", "Clear-Site-Data", "",
			"X-Content-Type-Options", "nosniff", "X-Robots-Tag", "noindex", "Relayd-Did", map[bool]string{false: s.String()}[sandbox])
		if sandboxed(resp) != sandbox || (resp.Header.Get("Content-Security-Policy") == "default-src *") != ownPolicy {
			t.Errorf("the policy is %q", resp.Header.Values("Content-Security-Policy"))
		}
		if resp.Status == http.StatusOK && (resp.Body != "front" || (resp.Header.Get("Content-Type") == "text/x-own") == sandbox) {
			t.Errorf("%q is sent as %s", resp.Body, resp.Header.Get("Content-Type"))
		}
	}
	for _, path := range []string{"/", "/go/x%0d%0aSet-Cookie:%20e=f"} {
		check(get(t, relay, s.path+path), true, false)
		check(get(t, relay, s.origin+path), false, false)
		check(get(t, relay, at(relay, "bread.localhost")+path), false, true)
		check(get(t, open, trusted.origin+path), false, true)
	}
	label := siteaddr.Label(s.DID)
	for _, hostname := range []string{"a;sandbox", "a,default-src", "*", "'unsafe-eval'", label, label + ".other.example", "www." + label + ".localhost"} {
		resp := testkit.Get(t, s.path+"/", "Host", hostname, "X-Forwarded-Host", label+".localhost").Want(t, http.StatusOK)
		if check(resp, true, false); strings.Contains(resp.Header.Get("Content-Security-Policy"), "://"+hostname) != strings.Contains(hostname, label) {
			t.Errorf("the host %s gives the policy %s", hostname, resp.Header.Get("Content-Security-Policy"))
		}
	}
	testkit.Get(t, s.path+"/worker.js", "Service-Worker", "script").Want(t, http.StatusForbidden)
}

func TestOnlyANavigationIsSentToTheOriginThatASiteNeeds(t *testing.T) {
	t.Parallel()
	relay, author := testkit.StartRelay(t), testkit.NewUser(t)
	author.Run(t, "init", "--relay", relay.URL)
	var app struct {
		URL       string `json:"url"`
		OriginURL string `json:"origin_url"`
	}
	author.JSON(t, &app, "publish", testkit.WriteFiles(t, t.TempDir(), map[string]string{
		"index.html":           `<!doctype html><script src="/_next/static/main.js"></script>`,
		"_next/static/main.js": `document.title = {"/": "home"}[location.pathname]`,
	}))
	path, origin := strings.TrimSuffix(app.URL, "/"), strings.TrimSuffix(app.OriginURL, "/")
	for _, navigation := range [][]string{{"Sec-Fetch-Mode", "navigate"}, {"Accept", "text/html,*/*"}} {
		wantHeaders(t, testkit.Get(t, path+"/a%2Fb?c", navigation...).Want(t, http.StatusFound), "Location", origin+"/a%2Fb?c")
		wantHeaders(t, testkit.Get(t, path, navigation...), "Location", origin+"/")
		testkit.Get(t, path+"/", append(navigation, "Host", "tunnel.example")...).Want(t, http.StatusOK)
		testkit.Get(t, host(t, relay, "baker", "index.html", "bread").path+"/", navigation...).Want(t, http.StatusOK)
	}
	testkit.Get(t, path+"/").Want(t, http.StatusOK)
	testkit.Get(t, path+"/", "Sec-Fetch-Mode", "cors", "Accept", "text/html").Want(t, http.StatusOK)
	wantIn(t, get(t, relay, origin+"/").Body, `src="/_next/static/main.js"`)
}

func TestBrotliIsOfferedBesideGzip(t *testing.T) {
	t.Parallel()
	relay, text := testkit.StartRelay(t), strings.Repeat("flour, water and salt; ", 200)
	s := host(t, relay, "baker", "index.html", text)
	for _, address := range []string{s.origin + "/", s.path + "/", s.origin + pages.PolyfillPath} {
		want := get(t, relay, address).Body
		for accepted, coding := range map[string]pages.Coding{"gzip, br": pages.CodingBrotli, "gzip, br;q=0": pages.CodingGzip} {
			var resp testkit.Response
			testkit.Eventually(t, address+" is sent in "+string(coding), func() bool {
				resp = get(t, relay, address, "Accept-Encoding", accepted)
				return resp.Header.Get("Content-Encoding") == string(coding)
			})
			r, err := pages.Expand(coding, strings.NewReader(resp.Body))
			testkit.Must(t, err)
			if got, err := io.ReadAll(r); err != nil || string(got) != want {
				t.Errorf("%s in %s: %v", address, coding, err)
			}
		}
	}
}
