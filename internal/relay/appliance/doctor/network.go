package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"relayd/internal/relay"
	"relayd/internal/relay/appliance/health"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

const (
	// probeTimeout bounds each look-up and each connection.
	probeTimeout = 5 * time.Second
	maxInfoBytes = 64 << 10
)

// carrierNAT is what a provider gives customers who share a public address.
var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

// Resolver asks the name server at addr (HOST or HOST:PORT) over TCP, or the
// system's if addr is empty.
func Resolver(addr string) *net.Resolver {
	if addr == "" {
		return net.DefaultResolver
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		addr = net.JoinHostPort(addr, "53")
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}}
}

// checkAddress checks one public address: its name, and then its port if the relay runs.
func checkAddress(ctx context.Context, address string, status relay.Status, resolver *net.Resolver) []health.Check {
	u, err := url.Parse(address)
	if err != nil {
		return []health.Check{warning("dns", err.Error(), "Correct public_url.")}
	}
	found, check := checkDNS(ctx, u.Hostname(), u.Hostname(), status, resolver)
	checks := []health.Check{check}
	if status.PeerID == "" {
		return checks
	}
	// A CA tries IPv6 first, so a stale AAAA record matters as much as the A.
	for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		if i := slices.IndexFunc(found, family); i >= 0 {
			checks = append(checks, checkPort(ctx, u, found[i], status))
		}
	}
	return checks
}

// checkWildcard looks up a label that only a wildcard record can cover.
func checkWildcard(ctx context.Context, status relay.Status, resolver *net.Resolver) health.Check {
	unused := siteaddr.Host(did.FromPublicKey([32]byte{}), status.SitesDomain)
	_, check := checkDNS(ctx, unused, "*."+status.SitesDomain, status, resolver)
	return check
}

// checkDNS looks up a host name, and judges the record that should cover it.
func checkDNS(ctx context.Context, hostname, record string, status relay.Status, resolver *net.Resolver) ([]netip.Addr, health.Check) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	found, err := resolver.LookupNetIP(ctx, "ip", hostname)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return nil, warning("dns", record+" has no address",
			"Give it an A record with your public address, at your registrar or dynamic DNS service.")
	}
	if err != nil {
		return nil, warning("dns", err.Error(), "Check this machine's network, or name another server with --resolver.")
	}
	for i := range found {
		found[i] = found[i].Unmap()
	}
	return found, judgeDNS(record, found, status.Observed)
}

func isPublic(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !carrierNAT.Contains(addr)
}

// judgeDNS compares a name's addresses with those at which peers see the relay.
func judgeDNS(name string, found []netip.Addr, observed []string) health.Check {
	leads := fmt.Sprintf("%s leads to %s", name, found[0])
	var elsewhere netip.Addr
	for _, text := range observed {
		seen, _ := netip.ParseAddr(text) // What is no address matches nothing below.
		if slices.Contains(found, seen) {
			return well("dns", fmt.Sprintf("%s leads to %s, where peers see this relay", name, seen))
		}
		// IPv6 machines dial out from temporary addresses, so only IPv4 can disagree.
		if isPublic(seen) && seen.Is4() {
			elsewhere = cmp.Or(elsewhere, seen)
		}
	}
	switch {
	case elsewhere.IsValid() && slices.ContainsFunc(found, netip.Addr.Is4):
		return warning("dns", fmt.Sprintf("%s, but peers see this relay at %s", leads, elsewhere),
			"Update the A record, or the dynamic DNS client that keeps it. Behind a proxy or a tunnel, this is as it should be.")
	case !slices.ContainsFunc(found, isPublic):
		return warning("dns", leads+", which the internet cannot reach",
			"Give the record your router's public address. If only your LAN answers so, check with --resolver and a public name server. "+
				"If the router has no public address, run `relayd setup --domain none` and join a mesh.")
	}
	return well("dns", leads+"; no peer has said where it sees this relay")
}

// checkPort asks who answers at one of a URL's addresses.
func checkPort(ctx context.Context, u *url.URL, ip netip.Addr, status relay.Status) health.Check {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	addr := net.JoinHostPort(ip.String(), port)
	forward := "Forward TCP port " + port + " on the router to this machine. Some routers hide a forwarded port from the LAN, so also try " +
		u.String() + " from a phone's mobile data."
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return warning("port", fmt.Sprintf("nothing answers for %s at %s", u.Hostname(), addr), forward)
	}
	defer conn.Close()
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		// This only finds out which server answers. It sends no secret, and the
		// certificate is verified by another check.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.JoinPath("info").String(), nil)
	if err != nil {
		return warning("port", err.Error(), "Correct public_url.")
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		remedy := "Another machine may be answering. " + forward
		if slices.ContainsFunc(status.Checks, func(c health.Check) bool { return c.Name == "certificate" && c.Level != health.OK }) {
			remedy = "That is normal until there is a certificate, so follow the advice of the certificate check first."
		}
		return warning("port", fmt.Sprintf("%s is open, but does not serve %s: %v", addr, u.Hostname(), err), remedy)
	}
	defer resp.Body.Close()
	var info api.Info
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxInfoBytes)) // A part fails to decode.
	isThis := canon.Unmarshal(body, &info) == nil && info.PeerID == status.PeerID
	// An own domain has no /info, but names its DID on every answer.
	if !isThis && resp.Header.Get(siteaddr.DIDHeader) == "" {
		return warning("port", fmt.Sprintf("something other than this relay answers for %s at %s", u.Hostname(), addr), forward)
	}
	return well("port", fmt.Sprintf("%s reaches this relay at %s", u, addr))
}
