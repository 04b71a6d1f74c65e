package origin_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/siteaddr"
)

const sitesDomain = "sites.test"

// A secureRelay has a CA that reaches only its HTTPS port, as behind a router
// that forwards only 443.
type secureRelay struct {
	*testkit.Relay
	ca     *acmetest.CA
	secure string
}

func startSecureRelay(t *testing.T, flags ...string) secureRelay {
	const closedPort = "127.0.0.1:1"
	secure := testkit.FreeAddr(t)
	ca := acmetest.Start(t, closedPort, secure, 90*24*time.Hour)
	relay := testkit.StartRelay(t, append([]string{
		"--tls-listen", secure, "--tls-ca", ca.Directory, "--tls-ca-roots", ca.RootsFile, "--publish", "open", "--trust-clock",
	}, flags...)...)
	return secureRelay{relay, ca, secure}
}

// fetch is a front page over verified HTTPS, or "" if there is no certificate.
func (r secureRelay) fetch(hostname string) string {
	resp, err := r.ca.Client(r.secure).Get("https://" + hostname)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func (r secureRelay) waitFor(t *testing.T, hostname, body string) {
	t.Helper()
	testkit.Eventually(t, hostname+" is served", func() bool { return r.fetch(hostname) == body })
}

func TestCertificatesAreOrderedOnlyForSitesThatAreHere(t *testing.T) {
	t.Parallel()
	r := startSecureRelay(t, "--sites-domain", sitesDomain, "--tls-weekly-certificates", "2")
	bakery, blocked := host(t, r.Relay, "baker", "index.html", "bread"), host(t, r.Relay, "blocked", "index.html", "spam")
	r.Run(t, "admin", "block", blocked.String())

	names := []string{siteaddr.Host(blocked.DID, sitesDomain), siteaddr.Host(bakery.DID, "other.test"), "www." + sitesDomain, sitesDomain}
	for i := range 1000 {
		names = append(names, siteaddr.Host(wiretest.Key(fmt.Sprint("made up ", i)).DID(), sitesDomain))
	}
	for _, name := range names {
		if conn, err := tls.Dial("tcp", r.secure, &tls.Config{ServerName: name, InsecureSkipVerify: true}); err == nil {
			t.Fatalf("%s has a certificate (%v)", name, conn.Close())
		}
		get(t, r.Relay, "http://"+name+"/")
	}
	if orders := r.ca.Orders.Load(); orders != 0 {
		t.Fatalf("%d orders for names that are not served here", orders)
	}

	asked := time.Now()
	r.waitFor(t, siteaddr.Host(bakery.DID, sitesDomain), "bread")
	t.Logf("the first visit took %v and %d orders", time.Since(asked), r.ca.Orders.Load())
	wantHeaders(t, get(t, r.Relay, "http://"+siteaddr.Host(bakery.DID, sitesDomain)+"/a").Want(t, http.StatusPermanentRedirect), "Location", bakery.origin+"/a")

	// A name leads to the path until the certificate that it asked for has come.
	mill := host(t, r.Relay, "miller", "index.html", "flour")
	r.Run(t, "admin", "name", "flour", mill.String())
	wantHeaders(t, get(t, r.Relay, r.URL+"/@flour"), "Location", siteaddr.Path(mill.DID)+"/")
	testkit.Eventually(t, "the name leads to the origin", func() bool {
		return get(t, r.Relay, r.URL+"/@flour").Header.Get("Location") == mill.origin+"/"
	})

	late, orders := host(t, r.Relay, "late", "index.html", "cake"), r.ca.Orders.Load()
	r.Stop(t)
	r.Start(t)
	if r.fetch(siteaddr.Host(late.DID, sitesDomain)) != "" || originOf(t, r.Relay, late.DID).OriginURL != "" {
		t.Error("a site past the budget has an origin")
	}
	get(t, r.Relay, late.path+"/").Want(t, http.StatusOK)
	if r.fetch(siteaddr.Host(mill.DID, sitesDomain)) != "flour" || r.ca.Orders.Load() != orders {
		t.Error("a stored certificate was not served")
	}
	report, _, _ := r.CLI.Try(t, "doctor", "--data", r.Data, "--resolver", acmetest.NameServer(t))
	wantIn(t, report, "2 of 2 certificates", "under their paths", "*.sites.test leads to 127.0.0.1")
}

func TestMirroredAndNamedSitesGetCertificates(t *testing.T) {
	t.Parallel()
	r := startSecureRelay(t, "--sites-domain", sitesDomain)
	for _, command := range [][]string{{"admin", "mirror"}, {"admin", "name", "bread"}} {
		id := wiretest.Key(command[1]).DID()
		r.Run(t, append(command, id.String())...)
		// The site is not here, so the answer is a refusal over HTTPS.
		testkit.Eventually(t, command[1]+" brings a certificate", func() bool { return r.fetch(siteaddr.Host(id, sitesDomain)) != "" })
	}
}

func TestTheFirstAddedDomainOpensHTTPS(t *testing.T) {
	t.Parallel()
	r := startSecureRelay(t)
	bakery := host(t, r.Relay, "baker", "index.html", "bread")
	r.Run(t, "admin", "domain", "add", "bread.test", bakery.String())
	r.waitFor(t, "bread.test", "bread")
	r.Run(t, "admin", "domain", "remove", "bread.test")
	if r.fetch("bread.test") != "" {
		t.Error("a removed domain keeps its certificate")
	}
}

func TestSetupAndDoctorAskForTheWildcardRecord(t *testing.T) {
	t.Parallel()
	user, settings := testkit.NewUser(t), filepath.Join(t.TempDir(), "relayd.toml")
	wantIn(t, user.Run(t, "--config", settings, "setup", "--domain", "relay.example.org", "--sites-domain", "sites.example.org"),
		"*.sites.example.org", "can set cookies")
	user.Run(t, "--config", settings, "setup", "--domain", "none", "--sites-domain", acmetest.Unknown)
	report, _, _ := user.Try(t, "--config", settings, "doctor", "--data", t.TempDir(), "--resolver", acmetest.NameServer(t),
		"--listen", testkit.FreeAddr(t), "--tls-listen", testkit.FreeAddr(t))
	wantIn(t, report, "*."+acmetest.Unknown+" has no address")
}
