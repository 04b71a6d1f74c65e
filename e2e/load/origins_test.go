//go:build linux

package load_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"relayd/internal/pages"
	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
	"relayd/internal/wire/siteaddr"
)

// originOf is the host name of a site on a relay that listens on loopback.
func originOf(key did.Key) string { return siteaddr.Host(key.DID(), "localhost") }

func hostMany(t *testing.T, r *testkit.Relay, n int, content func(i int) files) []did.Key {
	keys := make([]did.Key, n)
	inParallel(t, n, 16, func(i int) error {
		keys[i] = did.NewKey()
		return post(r.URL+"/site", envelope(t, keys[i], 1, content(i)))
	})
	return keys
}

// answers is an error unless a path on a host gets that status.
func answers(r *testkit.Relay, host, path string, status int) error {
	got, err := testkit.TryHTTP(http.MethodGet, r.URL+path, nil, "Host", host)
	if err == nil && got.Status != status {
		err = fmt.Errorf("GET %s%s: %d %.200s", host, path, got.Status, got.Body)
	}
	return err
}

// Thousands of sites are read on their origins, while a scanner asks each for
// paths that it lacks, all of which are counted, and asks for origins that nobody has.
func TestDrillOrigins(t *testing.T) {
	d := newDrill(t)
	keys := hostMany(t, d.Relay, scale(50, 3000), func(i int) files { return files{site.Index: prose(i, 4*kib)} })
	d.step(t, "requests", func(t *testing.T) {
		inParallel(t, scale(600, 90_000), 64, func(i int) error {
			switch n := i / 3 % len(keys); i % 3 {
			case 0:
				return showsAs(originOf(keys[n]), d.URL+"/", prose(n, 4*kib))
			case 1:
				return answers(d.Relay, originOf(keys[n]), fmt.Sprintf("/%d/%s", i, strings.Repeat("a", 500)), http.StatusNotFound)
			default:
				return answers(d.Relay, originOf(did.NewKey()), "/", http.StatusNotFound)
			}
		})
	})
}

// Each site has as many redirects and header rules as a site may. All get their
// first request at once, and then a download from each stalls.
func TestDrillOriginRules(t *testing.T) {
	var redirects, headers []byte
	for i := range 5000 {
		from := fmt.Sprintf("/old/%d", i)
		if i < 200 {
			from = fmt.Sprintf("/:year/%d/*", i)
			headers = fmt.Appendf(headers, "/:year/%d/*\n%s", i, strings.Repeat("  Link: </a.css>; rel=preload\n", 40))
		}
		redirects = fmt.Appendf(redirects, "%s /new/%d/a-page-with-a-long-name 302\n", from, i)
	}
	d, photo := newDrill(t), noise(5*mib)
	keys := hostMany(t, d.Relay, scale(3, 100), func(int) files {
		return files{pages.RedirectsFile: redirects, pages.HeadersFile: headers, "photo.jpg": photo}
	})
	d.step(t, "first requests", func(t *testing.T) {
		inParallel(t, len(keys), len(keys), func(i int) error { return answers(d.Relay, originOf(keys[i]), "/old/4999", http.StatusFound) })
	})
	d.step(t, "stalled downloads", func(t *testing.T) {
		for _, key := range keys {
			stall(t, d.Relay, "GET /photo.jpg HTTP/1.1\r\nHost: "+originOf(key)+"\r\n\r\n")
			testkit.Must(t, answers(d.Relay, originOf(key), "/old/4999", http.StatusFound))
		}
	})
}

// Clients ask for the certificates of origins that nobody has. None is ordered.
func TestDrillOriginHandshakes(t *testing.T) {
	testkit.SkipIfShort(t, "it is a drill")
	addr := testkit.FreeAddr(t)
	ca := acmetest.Start(t, addr, addr, 90*24*time.Hour)
	d := newDrill(t, "--sites-domain", sitesDomain, "--publish", "open", "--trust-clock", "--tls-listen", addr, "--tls-ca", ca.Directory, "--tls-ca-roots", ca.RootsFile)
	d.during(t, func() {
		inParallel(t, scale(200, 20_000), scale(20, 500), func(int) error {
			conn, err := tls.Dial("tcp", addr, &tls.Config{ServerName: siteaddr.Host(did.NewKey().DID(), sitesDomain), InsecureSkipVerify: true})
			if err == nil {
				return errors.Join(errors.New("a made-up origin has a certificate"), conn.Close())
			}
			if strings.HasPrefix(err.Error(), "remote error: tls:") {
				return nil
			}
			return err
		})
	})
	if orders := ca.Orders.Load(); orders != 0 {
		t.Errorf("%d certificates were ordered", orders)
	}
}
