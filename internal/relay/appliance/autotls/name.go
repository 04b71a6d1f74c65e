package autotls

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/caddyserver/certmagic"
	"golang.org/x/net/idna"
)

var hostNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true))

// ParseName reads a host name or an IP address as a person types or pastes it,
// and returns it as certificates and requests spell it.
func ParseName(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	name = strings.TrimPrefix(strings.TrimPrefix(name, "https://"), "http://")
	name = strings.TrimSuffix(strings.TrimSuffix(name, "/"), ".")
	if addr, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	name, err := hostNames.ToASCII(name)
	if err != nil || !strings.Contains(name, ".") || strings.HasSuffix(name, ".") {
		return "", fmt.Errorf("%.100q is not a domain; give a name like relay.example.org, with no port, path or wildcard", typed)
	}
	return name, nil
}

// IsLocal reports whether a name means something on one network alone, so that
// no public CA certifies it.
func IsLocal(name string) bool { return certmagic.SubjectIsInternal(name) }

// URLHost is a name as the host of a URL.
func URLHost(name string) string {
	if strings.Contains(name, ":") {
		return "[" + name + "]"
	}
	return name
}
