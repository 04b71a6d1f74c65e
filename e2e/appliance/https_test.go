//go:build linux

package appliance_test

import (
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

const (
	domain     = "relay.test"
	usualLife  = 90 * 24 * time.Hour
	closedPort = "127.0.0.1:1"
)

// A secureRelay is a relay that is not started yet, and a CA for it.
type secureRelay struct {
	*testkit.Relay
	ca            *acmetest.CA
	plain, secure string
}

// newSecureRelay lets the CA reach only the ports that the router "forwards".
func newSecureRelay(t *testing.T, forward80, forward443 bool, life time.Duration, flags ...string) *secureRelay {
	r := &secureRelay{plain: testkit.FreeAddr(t), secure: testkit.FreeAddr(t)}
	reach := func(addr string, forwarded bool) string {
		if forwarded {
			return addr
		}
		return closedPort
	}
	r.ca = acmetest.Start(t, reach(r.plain, forward80), reach(r.secure, forward443), life)
	r.Relay = &testkit.Relay{CLI: noBoard(t), URL: "http://" + r.plain, Data: testkit.ShortDir(t)}
	r.Args = append([]string{
		"--data", r.Data, "--listen", r.plain, "--tls-listen", r.secure, "--rate-limit", "0",
		"--tls-ca", r.ca.Directory, "--tls-ca-roots", r.ca.RootsFile,
	}, flags...)
	return r
}

// get makes a verified HTTP/2 request on a new connection.
func (r *secureRelay) get(t *testing.T, address string) (testkit.Response, *x509.Certificate) {
	t.Helper()
	resp, err := r.ca.Client(r.secure).Get(address)
	testkit.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testkit.Must(t, err)
	if resp.ProtoMajor != 2 {
		t.Errorf("%s came over %s", address, resp.Proto)
	}
	return testkit.Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}, resp.TLS.PeerCertificates[0]
}

func (r *secureRelay) awaitWell(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, "every name has its certificate", func() bool {
		return checkNamed(status(t, r.Data).Report, "certificate").Level == health.OK
	})
}

func wantOrders(t *testing.T, ca *acmetest.CA, want int32) {
	t.Helper()
	if got := ca.Orders.Load(); got != want {
		t.Fatalf("the CA took %d orders, want %d", got, want)
	}
}

func TestEitherPortAloneGetsACertificate(t *testing.T) {
	t.Parallel()
	for challenge, byHTTP := range map[string]bool{"HTTP-01": true, "TLS-ALPN-01": false} {
		t.Run(challenge, func(t *testing.T) {
			t.Parallel()
			r := newSecureRelay(t, byHTTP, !byHTTP, usualLife, "--domain", domain)
			r.Start(t)
			r.awaitWell(t)
			front, _ := r.get(t, "https://"+domain+"/")
			wantIn(t, front.Want(t, http.StatusOK).Body, "relayd init --relay https://"+domain)

			moved := testkit.Get(t, r.URL+"/a%20b?c=d", "Host", domain).Want(t, http.StatusPermanentRedirect)
			if got := moved.Header.Get("Location"); got != "https://"+domain+"/a%20b?c=d" {
				t.Errorf("redirected to %s", got)
			}
			// The LAN still reaches the relay by its address.
			testkit.Get(t, r.URL+"/health").Want(t, http.StatusOK)
		})
	}
}

func TestTenRestartsOrderNothing(t *testing.T) {
	t.Parallel()
	r := newSecureRelay(t, true, true, usualLife, "--domain", domain)
	r.Start(t)
	r.awaitWell(t)
	_, first := r.get(t, "https://"+domain+"/health")
	for range 10 {
		r.Stop(t)
		r.Start(t)
		if _, cert := r.get(t, "https://"+domain+"/health"); !cert.Equal(first) {
			t.Fatal("a restart changed the certificate")
		}
	}
	time.Sleep(2 * time.Second) // Time for an order that should not come.
	wantOrders(t, r.ca, 1)
}

func TestRenewalDropsNoRequest(t *testing.T) {
	t.Parallel()
	// So short a life is due for renewal at the next start.
	r := newSecureRelay(t, true, true, 30*time.Minute, "--domain", domain)
	// The CA is held back until requests are flowing under the old certificate.
	var hold sync.Mutex
	directory, err := url.Parse(r.ca.Directory)
	testkit.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: directory.Host})
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		hold.Lock()
		defer hold.Unlock()
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(front.Close)
	hold.Lock() // The server is running already.
	proxy.Transport = front.Client().Transport
	hold.Unlock()
	r.Args = append(r.Args, "--tls-ca", front.URL+directory.Path)
	r.Start(t)
	r.awaitWell(t)
	_, old := r.get(t, "https://"+domain+"/health")
	r.Stop(t)

	hold.Lock()
	release := sync.OnceFunc(hold.Unlock)
	defer release()
	r.Start(t)
	underOld := 0
	testkit.Eventually(t, "a new certificate is served", func() bool {
		resp, cert := r.get(t, "https://"+domain+"/health")
		resp.Want(t, http.StatusOK)
		if !cert.Equal(old) {
			return true
		}
		if underOld++; underOld == 10 {
			release()
		}
		return false
	})
	wantOrders(t, r.ca, 2)
	t.Logf("%d requests under the old certificate, and none failed", underOld)
}

func TestRenewalOutlastsEachChangeOfEmail(t *testing.T) {
	t.Parallel()
	// So short a life is due for renewal at the next start.
	r := newSecureRelay(t, true, true, 30*time.Minute, "--domain", domain)
	flags := slices.Clip(r.Args)
	var last *x509.Certificate
	for _, email := range []string{"", "first@example.org", "second@example.org", ""} {
		r.Args = append(slices.Clone(flags), "--tls-email="+email)
		r.Start(t)
		r.awaitWell(t)
		old := last
		testkit.Eventually(t, "a new certificate is served for "+email, func() bool {
			_, last = r.get(t, "https://"+domain+"/health")
			return !last.Equal(old)
		})
		r.Stop(t)
	}
}

func TestOwnDomain(t *testing.T) {
	t.Parallel()
	const blog = "https://blog.test"
	owner, other := did.NewKey(), did.NewKey()
	r := newSecureRelay(t, true, true, usualLife,
		"--domain", domain, "--own-domain", "Blog.Test="+owner.DID().String(), "--allow", other.DID().String())
	r.Start(t)
	postSite(t, r.URL, owner, "the owner's page").Want(t, http.StatusOK)
	postSite(t, r.URL, other, "another page").Want(t, http.StatusOK)
	postCard(t, r.URL, owner, card.Card{Name: "blog"})
	r.awaitWell(t)
	get := func(address string, status int) testkit.Response {
		t.Helper()
		resp, _ := r.get(t, address)
		return resp.Want(t, status)
	}

	for _, path := range []string{"/", "/" + owner.DID().ZKey() + "/"} {
		page := get(blog+path, http.StatusOK)
		wantIn(t, page.Body, "the owner's page")
		wantIn(t, page.Header.Get("Content-Security-Policy"), "default-src 'self'")
		wantNotIn(t, page.Header.Get("Content-Security-Policy"), "sandbox")
	}
	for _, path := range []string{card.WellKnownPath, card.WellKnownLegacyPath} {
		wantIn(t, get(blog+path, http.StatusOK).Body, owner.DID().String())
	}
	_, err := card.Verify([]byte(get(blog+card.WellKnownSignedPath, http.StatusOK).Body))
	testkit.Must(t, err)

	for _, path := range []string{"/" + other.DID().ZKey() + "/", "/a/" + other.DID().ZKey(), "/site/" + other.DID().String()} {
		get(blog+path, http.StatusNotFound)
		get("https://"+domain+path, http.StatusOK)
	}
	wantIn(t, get("https://"+domain+"/"+owner.DID().ZKey()+"/", http.StatusOK).Header.Get("Content-Security-Policy"), "sandbox")
}

func TestBareAddressGetsAShortLivedCertificate(t *testing.T) {
	t.Parallel()
	r := newSecureRelay(t, false, true, 0, "--domain", "127.0.0.1")
	r.Start(t)
	r.awaitWell(t)
	if _, cert := r.get(t, "https://127.0.0.1/health"); cert.NotAfter.Sub(cert.NotBefore) > acmetest.ShortLifetime {
		t.Errorf("a certificate until %s", cert.NotAfter)
	}
}

func TestUnwritableStorageFailsBeforeAnyOrder(t *testing.T) {
	t.Parallel()
	r := newSecureRelay(t, true, true, usualLife, "--domain", domain)
	// A file in the folder's place stops root too.
	testkit.Must(t, os.WriteFile(filepath.Join(r.Data, "tls"), nil, 0o600))
	r.Start(t)
	awaitCheck(t, r.Data, "certificate", "cannot be saved")
	wantIn(t, r.Run(t, "status"), "needs attention", "Make "+filepath.Join(r.Data, "tls")+" writable")
	wantOrders(t, r.ca, 0)
}

func TestFailedOrderLeavesTheRelayRunning(t *testing.T) {
	t.Parallel()
	r := newSecureRelay(t, false, false, usualLife, "--domain", domain)
	r.Start(t)
	check := awaitCheck(t, r.Data, "certificate", "acme:error:connection")
	wantIn(t, check.Remedy, "forwards port 443")
	wantIn(t, r.Log(), "could not get a certificate")
	// With nothing to redirect to, the name is served as it is.
	testkit.Get(t, r.URL+"/", "Host", domain).Want(t, http.StatusOK)
}
