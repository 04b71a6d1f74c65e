package adapt

import (
	"regexp"
	"strings"
)

var (
	feedStart = regexp.MustCompile(`<(rss|feed|urlset|sitemapindex|rdf:RDF|OpenSearchDescription)[\s>]|jsonfeed\.org`)
	// An address ends at an entity too, since a feed holds escaped HTML.
	absoluteURL = regexp.MustCompile(`(?i)(https?://[^\s"'<>&\\\]]+)`)
	feedPath    = regexp.MustCompile(`(?:<(?:loc|link|url|icon|logo)(?:\s[^<>]*)?>\s*|\b(?:href|src|url)=(?:\\?"|'|&#34;|&quot;))(/[^\s"'<>&\\]*)`)
	// verbatim matches what names a thing and does not lead to it: an item's
	// identifier in RSS, Atom, RDF and JSON Feed, and a namespace. A reader shows
	// an item again as new if its identifier changes. It also matches the
	// stylesheet instruction, which is for browsers.
	verbatim = regexp.MustCompile(`(?s)<guid[\s>].*?</guid>|<(?:atom:)?id[\s>].*?</(?:atom:)?id>|` +
		`\b(?:rdf:about|rdf:resource|xmlns(?::[\w.-]+)?)\s*=\s*(?:"[^"]*"|'[^']*')|"id"\s*:\s*"(?:[^"\\]|\\.)*"|<\?xml-stylesheet\s.*?\?>`)
)

// isFeed reports whether a file is read away from the site, by a feed reader
// or a crawler, and so needs absolute addresses.
func (a *adapter) isFeed(name string) bool {
	kind := mediaType(name)
	structured := strings.HasSuffix(kind, "xml") && kind != "image/svg+xml" || kind == "application/json" || kind == "application/feed+json"
	return name == "robots.txt" || structured && feedStart.Match(a.read(name, 1024))
}

// feed gives every address of the site its public form.
func (f *file) feed() string {
	var edits []edit
	start := 0
	for _, kept := range append(verbatim.FindAllStringIndex(f.text, -1), []int{len(f.text), len(f.text)}) {
		edits = append(edits, edit{start, kept[0], replaceGroup(feedPath, f.publicURLs(f.text[start:kept[0]]), f.toPublic)})
		start = kept[1]
	}
	return apply(f.text, edits)
}

// publicURLs moves the absolute addresses in text from the old one to the new.
func (f *file) publicURLs(text string) string { return replaceGroup(absoluteURL, text, f.toPublic) }

func (f *file) toPublic(link string, _ int) string { return f.publicLink(link) }

// publicLink spells a link for those who read it away from the site. On an
// origin it changes only if the site has moved from a sub-path to the root.
func (f *file) publicLink(link string) string {
	t, local := f.locate(link, f.dir)
	switch {
	case !local, !f.sandboxed() && !t.subPath:
		return link
	case t.absolute && !t.subPath && f.atOwnDomain():
		return link
	case f.OwnDomain, !f.sandboxed() && f.Origin != "":
		return f.Origin + "/" + t.path + t.suffix
	default:
		return f.Gateway + "/" + f.DID.ZKey() + "/" + t.path + t.suffix
	}
}

// atOwnDomain reports whether the site is served at the host that it was built for.
func (a *adapter) atOwnDomain() bool {
	origin, err := ParseBase(a.Origin)
	return err == nil && origin.hostname() == a.Base.hostname()
}
