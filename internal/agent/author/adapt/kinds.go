package adapt

import (
	"bytes"
	"path"
	"strings"

	"relayd/internal/pages"
)

// sniffBytes is how much of a file is read to tell what kind it is.
const sniffBytes = 1024

// IsPage reports whether a gateway sends the file of this name as HTML.
func IsPage(name string) bool { return mediaType(name) == "text/html" }

func mediaType(name string) string { return pages.ContentType(path.Base(name), false) }

// typeOf is the media type that a gateway sends a file with. Where the name has
// no extension, the content decides.
func (a *adapter) typeOf(name string) string {
	if path.Ext(name) != "" {
		return mediaType(name)
	}
	kind, _, _ := strings.Cut(pages.TypeOf(name, a.read(name, sniffBytes)), ";")
	return kind
}

// A rewriter checks a file for one place, and returns the text to serve there.
type rewriter func(*file) string

// rewriterFor is nil for a file that holds no addresses. It is not for pages.
func (a *adapter) rewriterFor(name, kind string) rewriter {
	isXML, isJSON, isPlaylist := strings.HasSuffix(kind, "xml"), strings.HasSuffix(kind, "json"), strings.HasSuffix(kind, "mpegurl")
	switch {
	case kind == "text/javascript":
		return (*file).scriptFile
	case kind == "text/css":
		return func(f *file) string { return f.style(f.text, from(0)) }
	case name == "robots.txt":
		return (*file).feed
	// Other programs read these, and give their paths a meaning of their own.
	case strings.HasPrefix(name, ".well-known/"), strings.EqualFold(path.Ext(name), ".map"):
		return nil
	case !isXML && !isJSON && !isPlaylist:
		return nil
	}
	switch start := a.read(name, sniffBytes); {
	case feedStart.Match(start) && kind != "image/svg+xml":
		return (*file).feed
	case kind == "image/svg+xml":
		return (*file).svg
	case isPlaylist:
		return (*file).playlist
	case kind == "application/json", kind == "application/manifest+json":
		return func(f *file) string { return f.json(f.text) }
	case isXML && bytes.Contains(start, []byte("<?xml-stylesheet")):
		return func(f *file) string { return f.xmlStylesheets(f.text) }
	default:
		return nil
	}
}
