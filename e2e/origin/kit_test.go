// Package origin_test serves sites from the real binary on their origins, on
// own domains and under their paths.
package origin_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

// A site is one that a relay on loopback hosts.
type site struct {
	did.DID
	// path and origin are its two addresses, with no final slash.
	path, origin string
}

// host posts pairs of path and content as they are, with no adapting.
func host(t *testing.T, relay *testkit.Relay, author string, files ...string) site {
	t.Helper()
	v := wiretest.Site(t, wiretest.Key(author), 1, files...)
	testkit.HTTP(t, http.MethodPost, relay.URL+"/site", v.Bytes()).Want(t, http.StatusOK)
	return site{v.DID(), relay.URL + siteaddr.Path(v.DID()), siteaddr.Origin(v.DID(), relay.Info(t).SitesURL)}
}

// at is the relay's plain port under another host name.
func at(relay *testkit.Relay, hostname string) string {
	return strings.Replace(relay.URL, "127.0.0.1", hostname, 1)
}

// get asks the relay for an address whose host name need not resolve.
func get(t *testing.T, relay *testkit.Relay, address string, headers ...string) testkit.Response {
	t.Helper()
	u, err := url.Parse(address)
	testkit.Must(t, err)
	return testkit.Get(t, relay.URL+u.RequestURI(), append([]string{"Host", u.Host}, headers...)...)
}

// wantHeaders takes pairs of name and value. An empty value is an absent header.
func wantHeaders(t *testing.T, resp testkit.Response, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := strings.Join(resp.Header.Values(pairs[i]), ", "); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func sandboxed(resp testkit.Response) bool {
	policy := resp.Header.Get("Content-Security-Policy")
	return strings.Contains(policy, "; sandbox allow-scripts") && !strings.Contains(policy, "allow-same-origin")
}
