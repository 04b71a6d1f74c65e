package doctor

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"relayd/internal/relay"
	"relayd/internal/relay/appliance/health"
	"relayd/internal/testkit"
)

func TestJudgeDNS(t *testing.T) {
	for _, c := range []struct {
		found    string
		observed []string
		level    health.Level
		detail   string
	}{
		{"203.0.113.7", []string{"198.51.100.1", "203.0.113.7"}, health.OK, "where peers see"},
		{"203.0.113.7", []string{"198.51.100.1"}, health.Warning, "peers see this relay at 198.51.100.1"},
		{"203.0.113.7", []string{"192.168.1.5", "2001:db8::1", "junk"}, health.OK, "no peer has said"},
		{"192.168.1.5", nil, health.Warning, "cannot reach"},
		{"100.70.0.1", nil, health.Warning, "cannot reach"},
	} {
		got := judgeDNS("pi.example", []netip.Addr{netip.MustParseAddr(c.found)}, c.observed)
		if got.Level != c.level || !strings.Contains(got.Detail, c.detail) || (got.Remedy == "") != (c.level == health.OK) {
			t.Errorf("%s seen at %v: %+v", c.found, c.observed, got)
		}
	}
}

func TestCheckPortTellsARouterFromSilence(t *testing.T) {
	router := httptest.NewTLSServer(http.NotFoundHandler())
	defer router.Close()
	u, err := url.Parse(router.URL)
	testkit.Must(t, err)
	for _, want := range []string{"something other than this relay", "nothing answers"} {
		if got := checkPort(t.Context(), u, netip.MustParseAddr("127.0.0.1"), relay.Status{PeerID: "peer"}); got.Level != health.Warning || !strings.Contains(got.Detail, want) {
			t.Errorf("want %q, got %+v", want, got)
		}
		router.Close()
	}
}

func TestTheRouterIsNotBlamedForAMissingCertificate(t *testing.T) {
	noTLS := httptest.NewServer(http.NotFoundHandler())
	defer noTLS.Close()
	u := &url.URL{Scheme: "https", Host: noTLS.Listener.Addr().String()}
	for level, blamed := range map[health.Level]bool{health.OK: true, health.Warning: false} {
		status := relay.Status{PeerID: "peer"}
		status.Checks = []health.Check{{Name: "certificate", Level: level}}
		if got := checkPort(t.Context(), u, netip.MustParseAddr("127.0.0.1"), status); strings.Contains(got.Remedy, "router") != blamed {
			t.Errorf("with the certificate check at %v: %+v", level, got)
		}
	}
}
