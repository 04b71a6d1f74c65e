package adapt

import "regexp"

var (
	feedStart = regexp.MustCompile(`<(rss|feed|urlset|sitemapindex|rdf:RDF|OpenSearchDescription)[\s>]|jsonfeed\.org`)
	// An address ends at an entity too, since a feed holds escaped HTML.
	absoluteURL = regexp.MustCompile(`(?i)(https?://[^\s"'<>&\\\]]+)`)
	feedPath    = regexp.MustCompile(`(?:<(?:loc|link|url|icon|logo)(?:\s[^<>]*)?>\s*|\b(?:href|src|url)=(?:\\?"|'|&#34;|&quot;))(/[^\s"'<>&\\]*)`)
	// verbatim matches addresses that are not links and must not change: an item's
	// identifier in RSS, Atom, RDF and JSON Feed, and a namespace. A reader shows
	// an item again as new if its identifier changes. It also matches the
	// stylesheet instruction, which is for browsers.
	verbatim = regexp.MustCompile(`<(?:guid|id|atom:id)(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[)?[^<]*|"id"\s*:\s*"[^"]*|` +
		`\b(?:rdf:about|rdf:resource|xmlns(?::[\w.-]+)?)\s*=\s*["'][^"']*|<\?xml-stylesheet\s[^<>]*`)
)

// feed gives every address of the site its public form, for a file that a feed
// reader or a crawler reads away from the site.
func (f *file) feed() string {
	var edits []edit
	text := f.xmlStylesheets(f.text)
	start := 0
	for _, kept := range append(verbatim.FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		edits = append(edits, edit{start, kept[0], replaceGroup(feedPath, f.publicURLs(text[start:kept[0]]), f.toPublic)})
		start = kept[1]
	}
	return apply(text, edits)
}

// publicURLs moves the absolute addresses in text from the old one to the new.
func (f *file) publicURLs(text string) string { return replaceGroup(absoluteURL, text, f.toPublic) }

func (f *file) toPublic(link string, _ int) string { return f.publicLink(link) }

// publicLink spells a link for those who read it away from the site. On an
// origin it changes only if the site has moved from a sub-path to the root.
func (f *file) publicLink(link string) string {
	t, local := f.locate(link, f.dir)
	switch {
	case !local, !f.sandboxed() && !f.leavesSubPath(t):
		return link
	case t.absolute && !f.leavesSubPath(t) && f.atOwnDomain():
		return link
	case f.Origin != "" && (f.OwnDomain || !f.sandboxed()):
		return f.Origin + f.rootOnOrigin() + t.path + t.suffix
	default:
		return f.Gateway + "/" + f.DID.ZKey() + "/" + t.path + t.suffix
	}
}

// atOwnDomain reports whether the site is served at the host that it was built for.
func (a *adapter) atOwnDomain() bool {
	origin, err := ParseBase(a.Origin)
	return err == nil && a.Origin != "" && origin.hostname() == a.Base.hostname()
}
