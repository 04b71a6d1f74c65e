package adapt

import (
	"fmt"
	"net/url"
	"path"
	"strings"
)

// A Base is the address that a site was built for. The zero value is none.
type Base struct {
	// scheme and host are empty when only the path is known.
	scheme, host string
	// path is escaped, and starts and ends with a slash.
	path string
}

// ParseBase reads a URL, a host name with an optional path, or a path alone.
func ParseBase(text string) (Base, error) {
	address := strings.TrimSpace(text)
	if !strings.HasPrefix(address, "/") && !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "" && (u.Scheme != "http" && u.Scheme != "https" || u.Host == "") {
		return Base{}, fmt.Errorf("%.200q is not a site's address; write it like https://example.org/blog/ or /blog/", text)
	}
	dir := u.EscapedPath()
	if IsPage(dir) {
		dir = path.Dir(dir)
	}
	return Base{scheme: u.Scheme, host: bareHost(u.Host), path: strings.TrimSuffix(path.Clean("/"+dir), "/") + "/"}, nil
}

// UnmarshalText is [ParseBase].
func (b *Base) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBase(string(text))
	return err
}

// IsZero reports whether b is no address.
func (b Base) IsZero() bool { return b == Base{} }

func (b Base) String() string {
	return (&url.URL{Scheme: b.scheme, Host: b.host}).String() + b.path
}

func bareHost(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ":80")
}

// hostname is the host without its port.
func (b Base) hostname() string { return (&url.URL{Host: b.host}).Hostname() }

// cutURL returns what follows b in an absolute link, by http or https alike.
func (b Base) cutURL(link string) (rest string, ok bool) {
	scheme, address, _ := strings.Cut(link, "//")
	if scheme = strings.ToLower(scheme); b.host == "" || scheme != "" && scheme != "http:" && scheme != "https:" {
		return "", false
	}
	host, dir, _ := strings.Cut(address, "/")
	if bareHost(host) != b.host {
		return "", false
	}
	return b.cutPath("/" + dir)
}

// cutPath returns what follows b in a path from the root.
func (b Base) cutPath(link string) (rest string, ok bool) {
	if b.IsZero() {
		return "", false
	}
	depth := strings.Count(b.path, "/")
	segments := strings.SplitN(link, "/", depth+1)
	if len(segments) < depth || unescape(strings.Join(segments[:depth], "/")+"/") != unescape(b.path) {
		return "", false
	}
	return strings.Join(segments[depth:], ""), true
}
