package autotls

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
)

// A fixture is a manager with its two listeners, and a CA that reaches them.
type fixture struct {
	*Manager
	ca      *acmetest.CA
	options Options
	stop    func()
}

func newFixture(t *testing.T, name string, lifetime time.Duration) *fixture {
	t.Parallel()
	plain, secure := testkit.FreeAddr(t), testkit.FreeAddr(t)
	ca := acmetest.Start(t, plain, secure, lifetime)
	return &fixture{ca: ca, options: Options{
		Names: []string{name}, Dir: testkit.ShortDir(t), CA: ca.Directory, Roots: ca.Roots,
		HTTP: netip.MustParseAddrPort(plain), HTTPS: netip.MustParseAddrPort(secure),
		// certmagic would otherwise take the address of another test in this process.
		Email:        "operator@example.org",
		ClockTrusted: func() bool { return true }, RenewCheck: 200 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
	}}
}

func (r *fixture) start(t *testing.T) {
	m := New(t.Context(), r.options)
	server := &http.Server{TLSConfig: m.TLSConfig(), ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { m.AnswerChallenge(w, req) })}
	plain, err := net.Listen("tcp", r.options.HTTP.String())
	testkit.Must(t, err)
	secure, err := net.Listen("tcp", r.options.HTTPS.String())
	testkit.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(plain) })
	running.Go(func() { _ = server.ServeTLS(secure, "", "") })
	running.Go(func() { m.Run(ctx) })
	r.Manager, r.stop = m, sync.OnceFunc(func() {
		cancel()
		_ = server.Close()
		running.Wait()
		m.Close()
	})
	t.Cleanup(r.stop)
}

func (r *fixture) waitFor(t *testing.T, detail string) health.Check {
	t.Helper()
	testkit.Eventually(t, "the check says "+detail, func() bool { return strings.Contains(r.Check().Detail, detail) })
	return r.Check()
}

// served makes a verified request on a new connection.
func (r *fixture) served(t *testing.T) *x509.Certificate {
	t.Helper()
	resp, err := r.ca.Client(r.options.HTTPS.String()).Get("https://" + r.options.Names[0])
	testkit.Must(t, err)
	testkit.Must(t, resp.Body.Close())
	return resp.TLS.PeerCertificates[0]
}

func (r *fixture) wantOrders(t *testing.T, want int32) {
	t.Helper()
	if got := r.ca.Orders.Load(); got != want {
		t.Fatalf("%d orders, want %d", got, want)
	}
}

func TestRenewalDropsNoRequest(t *testing.T) {
	// The CA dates its certificates itself, so only a short life brings a renewal.
	r := newFixture(t, "renew.test", 24*time.Second)
	r.start(t)
	r.waitFor(t, "valid until")
	first, requests := r.served(t), 0
	testkit.Eventually(t, "a new certificate is served", func() bool {
		requests++
		return !r.served(t).Equal(first)
	})
	t.Logf("%d requests across the renewal, and none failed", requests)
}

func TestRenewalOutlastsAChangeOfEmail(t *testing.T) {
	r := newFixture(t, "email.test", 24*time.Second)
	r.options.Email = "old@example.org"
	r.start(t)
	r.waitFor(t, "valid until")
	first := r.served(t)
	r.stop()
	r.options.Email = "new@example.org"
	r.start(t)
	testkit.Eventually(t, "a new certificate is served", func() bool {
		if check := r.Check(); strings.Contains(check.Detail, "not renewed") {
			t.Fatal(check.Detail)
		}
		cert, _ := r.certificate("email.test")
		return !cert.Leaf.Equal(first)
	})
	r.served(t)
}

func TestTheRouterIsBlamedOnlyIfTheCATriedIt(t *testing.T) {
	for name, c := range map[string]struct{ host, email, cause, remedy string }{
		"a bad address":  {"contact.test", "not an address", "invalidContact", "tls.email"},
		"a refused name": {"bad_name.test", "", "urn:ietf:params:acme:error", "your network is not the cause"},
		"no DNS record":  {acmetest.Unknown, "", "urn:ietf:params:acme:error", "router"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, c.host, time.Hour)
			r.options.Email = cmp.Or(c.email, r.options.Email)
			r.start(t)
			if check := r.waitFor(t, c.cause); !strings.Contains(check.Remedy, c.remedy) {
				t.Errorf("%+v", check)
			}
			if remedy := r.remedy(c.host, io.ErrUnexpectedEOF); strings.Contains(remedy, "router") {
				t.Errorf("for a failure that the CA did not report: %s", remedy)
			}
		})
	}
}

func TestAddressGetsAShortLivedCertificate(t *testing.T) {
	r := newFixture(t, "127.0.0.1", 0)
	r.start(t)
	r.waitFor(t, "valid until")
	if cert := r.served(t); len(cert.IPAddresses) != 1 || cert.NotAfter.Sub(cert.NotBefore) > acmetest.ShortLifetime {
		t.Errorf("a certificate for %v until %s", cert.IPAddresses, cert.NotAfter)
	}
}

func TestNothingIsOrderedUntilTheClockIsSet(t *testing.T) {
	r := newFixture(t, "clock.test", time.Hour)
	var trusted atomic.Bool
	var asked atomic.Int32
	r.options.ClockTrusted = func() bool { asked.Add(1); return trusted.Load() }
	r.start(t)
	testkit.Eventually(t, "it has waited", func() bool { return asked.Load() >= 3 })
	r.waitFor(t, "waiting for the clock")
	r.wantOrders(t, 0)
	trusted.Store(true)
	r.waitFor(t, "valid until")

	r.stop()
	trusted.Store(false)
	r.start(t)
	r.served(t)
	r.wantOrders(t, 1)
}

func TestUnwritableStorageFailsBeforeAnyOrder(t *testing.T) {
	r := newFixture(t, "storage.test", time.Hour)
	// A file in a folder's place stops root too.
	obstacle := filepath.Join(r.options.Dir, "certificates")
	testkit.Must(t, os.WriteFile(obstacle, nil, 0o600))
	r.start(t)
	if check := r.waitFor(t, "cannot be saved"); check.Level != health.Warning || !strings.Contains(check.Remedy, r.options.Dir) {
		t.Errorf("%+v", check)
	}
	r.wantOrders(t, 0)
	testkit.Must(t, os.Remove(obstacle))
	if check := r.waitFor(t, "valid until"); check.Level != health.OK {
		t.Errorf("after the repair: %+v", check)
	}
}

func TestDamagedCertificateIsReplaced(t *testing.T) {
	r := newFixture(t, "damaged.test", time.Hour)
	r.start(t)
	r.waitFor(t, "valid until")
	r.stop()
	testkit.Must(t, os.Truncate(filepath.Join(r.options.Dir, r.folderOf("damaged.test"), "damaged.test.key"), 0))
	r.start(t)
	r.waitFor(t, "valid until")
	r.served(t)
	r.wantOrders(t, 2)
}

func TestParseName(t *testing.T) {
	for typed, want := range map[string]string{
		"  Relay.Example.ORG.\r": "relay.example.org", "HTTPS://relay.example.org/": "relay.example.org",
		"bücher.example": "xn--bcher-kva.example", "bu\u0308cher.example": "xn--bcher-kva.example",
		"203.0.113.7": "203.0.113.7", "[2001:DB8::1]": "2001:db8::1",
		"": "", "pi": "", "a..example": "", "*.example.org": "", "example.org:443": "", "example.org/blog": "", "a\".example": "",
	} {
		if got, err := ParseName(typed); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v; want %q", typed, got, err, want)
		}
	}
}

func FuzzParseName(f *testing.F) {
	f.Add("https://Bücher.example./")
	f.Fuzz(func(t *testing.T, typed string) {
		if name, err := ParseName(typed); err == nil && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-.:") != "" {
			t.Errorf("%q gave %q", typed, name)
		}
	})
}
