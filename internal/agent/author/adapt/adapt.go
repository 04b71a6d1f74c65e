// Package adapt makes a site that was built for a host of its own work under
// /<zKey>/ on any gateway, and finds what a gateway's policy will block.
//
// Start at [Site]. It does no I/O. It edits files in place, so every byte that
// need not change stays as it was, and a file that is not UTF-8 is only checked.
package adapt

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"relayd/internal/pages"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// Placeholder stands for the author's DID in a page or script that was written
// before there was one.
const Placeholder = did.Prefix + "YOUR_KEY"

// Options say whose site it is, and where it was and will be.
type Options struct {
	DID did.DID
	// Gateway is the URL that feeds, sitemaps and canonical links will name.
	Gateway string
	// Base is the site's old address. The zero value has it looked for.
	Base Base
	// Raw has every file checked, and none changed.
	Raw bool
	// FrontCopies names the page that index.html is a copy of, if it is one.
	// What is found in the two is listed once, under that name.
	FrontCopies string
}

// A Result is an adapted site.
type Result struct {
	Content site.Content
	// Base is the old address that was used, if any.
	Base Base
	// Findings and Tools are in order of file and line.
	Findings []Finding
	Tools    []Tool
	// Unlisted counts the findings past [MaxFindings].
	Unlisted int
}

// An adapter is the state of one call of [Site].
type adapter struct {
	Options
	content site.Content
	result  Result
	listed  map[Kind]int
	// spellings finds the file that a link means but does not quite name.
	spellings spellings
	// vite is set for a Vite build, whose scripts name files from the root.
	vite bool
	// usesTools holds the scripts that register tools, or load one that does.
	usesTools map[string]bool
	// loadedBy maps a script to the scripts that name it.
	loadedBy map[string][]string
}

// Site adapts content, which it does not change.
func Site(content site.Content, options Options) Result {
	a := &adapter{
		Options: options, content: content, listed: map[Kind]int{},
		usesTools: map[string]bool{}, loadedBy: map[string][]string{},
	}
	paths := slices.Sorted(maps.Keys(content.Files))
	a.spellings = spellingsOf(paths)
	front := a.readFront()
	a.vite = front.vite
	if a.Base.IsZero() {
		a.Base = a.findBase(front)
	}
	a.result = Result{Base: a.Base, Content: site.Content{Single: content.Single, Files: maps.Clone(content.Files)}}

	// Scripts come first, since a page's tags depend on what its scripts do.
	for _, name := range paths {
		if mediaType(name) == "text/javascript" {
			a.edit(name, (*file).scriptFile)
		}
	}
	a.spreadToolUse()
	for _, name := range paths {
		switch {
		case IsPage(name):
			a.edit(name, (*file).page)
		case mediaType(name) == "text/css":
			a.edit(name, func(f *file) string { return f.style(f.text, from(0)) })
		case !a.Raw && isFeed(name, content.Files[name]):
			a.result.Content.Files[name] = []byte(a.feed(string(content.Files[name])))
		}
	}
	a.result.mergeFront(a.FrontCopies)
	a.result.sort()
	return a.result
}

// edit replaces a file by what rewrite makes of it.
func (a *adapter) edit(name string, rewrite func(*file) string) {
	body := a.content.Files[name]
	f := &file{adapter: a, name: name, text: string(body), dir: escapePath(name[:strings.LastIndex(name, "/")+1])}
	// UTF-16 with no byte order mark can pass for UTF-8 that is full of NULs.
	if bytes.IndexByte(body[:min(len(body), 2)], 0) >= 0 {
		f.report(0, NotUTF8, "the file is not UTF-8 and does not say what it is, so it cannot be checked", "save it as UTF-8")
		return
	}
	editable := utf8.Valid(body)
	if !editable {
		encoding, _, _ := charset.DetermineEncoding(body, "")
		f.text, _ = encoding.NewDecoder().String(f.text) // What cannot be decoded becomes U+FFFD.
	}
	original := f.text
	f.text = strings.ReplaceAll(f.text, Placeholder, a.DID.String())
	switch text := rewrite(f); {
	case a.Raw || text == original:
	case editable:
		a.result.Content.Files[name] = []byte(text)
	default:
		f.report(0, NotUTF8, "the file is not UTF-8, so it goes without the links, scripts or footer that it needs on a gateway", "save it as UTF-8")
	}
}

// Single and Has let [pages.Resolve] route within the site.
func (a *adapter) Single() bool { return a.content.Single }

func (a *adapter) Has(name string) bool {
	_, ok := a.content.Files[name]
	return ok
}

// IsPage reports whether a gateway sends the file of this name as HTML.
func IsPage(name string) bool { return mediaType(name) == "text/html" }

func mediaType(name string) string { return pages.ContentType(path.Base(name), false) }

// A file is one that is being rewritten.
type file struct {
	*adapter
	name, text string
	// dir is the folder that the file's relative links start from: escaped,
	// and empty or with a final slash.
	dir string
	// rebased is set when a <base> element has chosen dir.
	rebased bool
	// lineStarts is made at the first finding.
	lineStarts []int
}

// A locator turns an offset in a part of a file into an offset in the file.
type locator func(int) int

// from locates within a part that stands in the file verbatim.
func from(start int) locator { return func(i int) int { return start + i } }

// at locates within a part that was decoded, such as an attribute's value.
func at(offset int) locator { return func(int) int { return offset } }

// An edit replaces text[start:end].
type edit struct {
	start, end int
	with       string
}

// apply makes edits that do not overlap. Those at one place keep their order.
func apply(text string, edits []edit) string {
	if len(edits) == 0 {
		return text
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		out.WriteString(text[done:e.start])
		out.WriteString(e.with)
		done = e.end
	}
	out.WriteString(text[done:])
	return out.String()
}
