package adapt

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	feedStart = regexp.MustCompile(`<(rss|feed|urlset|sitemapindex|rdf:RDF)[\s>]|jsonfeed\.org`)
	// An address ends at an entity too, since a feed holds escaped HTML.
	absoluteURL = regexp.MustCompile(`(?i)(https?://[^\s"'<>&\\\]]+)`)
	feedPath    = regexp.MustCompile(`(?:<(?:loc|link|guid|id|url)(?:\s[^<>]*)?>\s*|\b(?:href|src|url)=(?:"|'|&#34;|&quot;))(/[^\s"'<>&]*)`)
)

// isFeed reports whether a file is read away from the site, by a feed reader
// or a crawler, and so needs absolute addresses.
func isFeed(name string, body []byte) bool {
	kind := mediaType(name)
	structured := strings.HasSuffix(kind, "xml") && kind != "image/svg+xml" || kind == "application/json"
	return (name == "robots.txt" || structured && feedStart.Match(body[:min(len(body), 1024)])) && utf8.Valid(body)
}

// feed gives every address of the site its public form.
func (a *adapter) feed(text string) string {
	return replaceGroup(feedPath, a.publicURLs(text), a.toPublic)
}

// publicURLs moves the absolute addresses in text from the old one to the new.
func (a *adapter) publicURLs(text string) string { return replaceGroup(absoluteURL, text, a.toPublic) }

func (a *adapter) toPublic(link string, _ int) string {
	if t, local := a.locate(link, ""); local {
		return a.public(t)
	}
	return link
}
