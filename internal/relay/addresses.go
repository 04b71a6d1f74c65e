package relay

import (
	"cmp"
	"context"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"relayd/internal/relay/admin"
	"relayd/internal/wire/mail"
)

// URL is where this machine reaches the relay's HTTP port.
func (r *Relay) URL() string {
	addr := r.httpPort.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		return "http://localhost:" + strconv.Itoa(addr.Port)
	}
	return "http://" + addr.String()
}

// ownURL is the relay's own public address, or "".
func (r *Relay) ownURL() string { return r.config.OwnURL() }

// PublicURL is where the world opens this relay's sites: its own address, or
// else that of the gateway in its roster or invite, or else "".
func (r *Relay) PublicURL() string { return r.mesh.PublicURL() }

// originsTTL is how long a list of the machine's addresses is used. DHCP can
// change them under a running relay.
const originsTTL = 5 * time.Second

type originCache struct {
	mu   sync.Mutex
	list []string
	made time.Time
}

// ownOrigins lists the origins that a listen token may be made out to, the main
// one first. Another gateway's URL is never among them.
func (r *Relay) ownOrigins() []string {
	c := &r.origins
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.made) > originsTTL {
		c.list, c.made = r.listOrigins(), time.Now()
	}
	return c.list
}

func (r *Relay) listOrigins() (origins []string) {
	urls := []string{r.ownURL()}
	if domain := r.config.Domain; domain != "" {
		urls = append(urls, r.config.SecureURL(domain))
		if r.https.certs.Load() != nil {
			urls = append(urls, "https://"+net.JoinHostPort(domain, strconv.Itoa(int(addrOf(r.https.port).Port()))))
		}
	}
	urls = append(urls, r.URL())
	addr := r.httpPort.Addr().(*net.TCPAddr)
	configured, _, _ := net.SplitHostPort(r.config.Listen)
	hosts := []string{configured, "localhost"}
	if name, err := os.Hostname(); err == nil && !addr.IP.IsLoopback() {
		short, _, _ := strings.Cut(name, ".")
		hosts = append(hosts, name, short, short+".local")
	}
	if addr.IP.IsUnspecified() {
		networks, _ := net.InterfaceAddrs() // Without them, the names still work.
		for _, network := range networks {
			if ip, ok := network.(*net.IPNet); ok {
				hosts = append(hosts, ip.IP.String())
			}
		}
	}
	for _, host := range hosts {
		urls = append(urls, "http://"+net.JoinHostPort(host, strconv.Itoa(addr.Port)))
	}
	for _, u := range urls {
		if origin, err := mail.Origin(u); err == nil && !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
	}
	return origins
}

// OperatorURLCall asks for the address at which the operator's browser, on
// another device too, can best reach this relay.
const OperatorURLCall admin.Op[admin.None, string] = "url"

func (r *Relay) operatorURL(context.Context, admin.None) (string, error) {
	addr := r.httpPort.Addr().(*net.TCPAddr)
	if name, err := os.Hostname(); err == nil && r.ownURL() == "" && addr.IP.IsUnspecified() {
		short, _, _ := strings.Cut(name, ".")
		return "http://" + net.JoinHostPort(short+".local", strconv.Itoa(addr.Port)), nil
	}
	return cmp.Or(r.ownURL(), r.URL()), nil
}
