package adapt

import (
	"fmt"
	"html"
	"net/url"
	"path"
	"regexp"
	"strings"

	"relayd/internal/wire/site"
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

// A front is what the front page tells of how the site was built.
type front struct {
	canonical string
	redirects bool
	// resources are the scripts and stylesheets that it loads.
	resources []string
	vite      bool
}

// viteEntry is the name that Vite gives to a page's script.
var viteEntry = regexp.MustCompile(`^\.?/.*[-.][\w-]{8}\.js$`)

func (a *adapter) readFront() front {
	var f front
	for t := range tokens(string(a.content.Files[site.Index])) {
		switch {
		case t.opens("link") && t.hasRel("canonical"):
			f.canonical = t.get("href")
		case t.opens("link") && t.hasRel("stylesheet"):
			f.resources = append(f.resources, t.get("href"))
		case t.opens("meta") && t.word("http-equiv") == "refresh":
			f.redirects = true
		case t.opens("script"):
			f.resources = append(f.resources, t.get("src"))
			f.vite = f.vite || t.word("type") == "module" && t.has("crossorigin") && viteEntry.MatchString(t.get("src"))
		}
	}
	return f
}

// findBase looks for the old address in the canonical link, then in the
// sitemap, and then in the paths of the front page's own files.
func (a *adapter) findBase(f front) Base {
	if b, ok := statedBase(f.canonical); ok {
		// A front page that redirects, as to a language, names the page that it leads to.
		if prefix, found := a.prefixBefore(b.path); found && f.redirects {
			b.path = prefix
		}
		return b
	}
	if b, ok := statedBase(sitemapRoot(string(a.content.Files["sitemap.xml"]))); ok {
		return b
	}
	for _, link := range f.resources {
		link, _, _ = strings.Cut(link, "?")
		if strings.HasPrefix(link, "/") && !strings.HasPrefix(link, "//") && !isGatewayPath(link) {
			if prefix, found := a.prefixBefore(link); found && prefix != "/" {
				return Base{path: prefix}
			}
		}
	}
	return Base{}
}

// statedBase reads an address that a file gives, which unlike a typed one is
// never a bare host name.
func statedBase(link string) (Base, bool) {
	link = strings.Trim(link, space)
	b, err := ParseBase(link)
	return b, err == nil && (strings.HasPrefix(link, "/") || strings.Contains(link, "://"))
}

// prefixBefore returns the shortest start of link that leaves a path of the site.
func (a *adapter) prefixBefore(link string) (prefix string, found bool) {
	for i := 0; i < len(link)-1 && len(link) <= site.MaxLimits.PathBytes; i++ {
		if link[i] == '/' && a.exists(link[i+1:]) {
			return link[:i+1], true
		}
	}
	return "", false
}

var locPattern = regexp.MustCompile(`<loc>\s*([^<\s]+)`)

// sitemapRoot returns the deepest folder that holds every address in a sitemap.
func sitemapRoot(sitemap string) string {
	root := ""
	for i, match := range locPattern.FindAllStringSubmatch(sitemap, -1) {
		address := html.UnescapeString(match[1]) + "/"
		if i == 0 {
			root = address
		}
		shared := 0
		for shared < min(len(root), len(address)) && root[shared] == address[shared] {
			shared++
		}
		root = root[:strings.LastIndex(root[:shared], "/")+1]
	}
	return strings.TrimSuffix(root, "/")
}
