package adapt

import (
	"slices"
	"strings"
)

// navigate moves a script's destination under /<zKey>/, or reports it where
// that could change what the script means.
func (f *file) navigate(d destination, offset int) []edit {
	text := strings.TrimSuffix(d.text[1:], "${")
	if d.isString() {
		text = d.text[1 : len(d.text)-1]
	}
	end := strings.IndexAny(text, "?#")
	whole := d.whole || end >= 0
	switch {
	case end >= 0:
	case whole:
		end = len(text)
	default:
		// The script adds to the string, so its last segment may be incomplete and
		// only the folders before that are rewritten.
		end = strings.LastIndex(text, "/") + 1
	}
	link := strings.ReplaceAll(text[:end], `\/`, "/")
	t, local := f.locate(link, "")
	switch {
	// A relative address starts from whichever page runs the script.
	case !local, !strings.HasPrefix(link, "/") && !schemePattern.MatchString(link), isGatewayPath(text):
		return nil
	// On an origin such an address works as it is, so there is at most a link to check.
	case !f.sandboxed() && !f.mustMove(t) && (!whole || !d.certain || strings.Contains(link, `\`)):
		return nil
	// These are only reported. In "/" + x, for example, x may already start with the key.
	case !d.certain, strings.Contains(link, `\`), !whole && (link == "/" || f.Raw || !f.hasFolder(t.path)):
		address := shown(d.value())
		if !d.whole {
			address += "…"
		}
		f.report(offset, Broken, "a script may go to "+address+", which on a gateway is outside the site", "make the address relative")
		return nil
	case whole:
		t = f.checkLocal(t, link, offset)
	}
	return []edit{{d.start + 1, d.start + 1 + end, f.fromRoot(text[:end], t)}}
}

// hasFolder reports whether any file is under a target's path.
func (a *adapter) hasFolder(path string) bool {
	folder := unescape(path)
	i, _ := slices.BinarySearch(a.names, folder)
	return i < len(a.names) && strings.HasPrefix(a.names[i], folder)
}
