package author

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"relayd/internal/agent/author/adapt"
	"relayd/internal/agent/home"
	"relayd/internal/safetext"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// read loads the files, and makes sure of a front page.
func (t *tree) read(key did.Key) (site.Content, error) {
	files := make(map[string][]byte, len(t.files))
	secrets := spellings(key)
	for _, e := range t.files {
		if _, taken := files[e.name]; taken {
			return site.Content{}, fmt.Errorf("two files are named %s, with the accents spelled in different ways; remove one", safetext.Line(e.name))
		}
		body, err := os.ReadFile(e.disk)
		if err != nil {
			return site.Content{}, err
		}
		if home.ContainsSecret(body) || slices.ContainsFunc(secrets, func(secret []byte) bool { return bytes.Contains(body, secret) }) {
			return site.Content{}, fmt.Errorf("%s holds an identity's private key, which must never be published; "+
				"move it out of the folder, or leave it out with --exclude", safetext.Line(e.name))
		}
		files[e.name] = body
	}
	if t.single {
		// A one-page envelope can hold only text.
		return site.Content{Single: utf8.Valid(files[site.Index]), Files: files}, nil
	}
	return site.Content{Files: files}, t.ensureFront(files)
}

// spellings are the forms in which another program might have saved a key.
func spellings(key did.Key) [][]byte {
	seed := key.Seed()
	lower := hex.EncodeToString(seed[:])
	// Thirty bytes end on a whole base64 group, whatever follows them.
	return [][]byte{
		seed[:], []byte(lower), []byte(strings.ToUpper(lower)),
		base64.StdEncoding.AppendEncode(nil, seed[:30]), base64.URLEncoding.AppendEncode(nil, seed[:30]),
	}
}

// ensureFront makes index.html out of [Source.Index], if that is needed.
func (t *tree) ensureFront(files map[string][]byte) error {
	_, present := files[site.Index]
	chosen := cmp.Or(typedPath(t.Index), t.soleIndex())
	at := slices.IndexFunc(t.files, func(e entry) bool {
		name := norm.NFC.String(e.name)
		return adapt.IsPage(name) && (name == chosen || path.Join(typedPath(t.Path), name) == chosen)
	})
	switch {
	case present && (t.Index == "" || at >= 0 && t.files[at].name == site.Index):
		return nil
	case present:
		return fmt.Errorf("%s already has %s; drop --index, or add --exclude /%s", t.Path, site.Index, site.Index)
	case chosen == "":
		return fmt.Errorf("%s has no front page (%s); %s", t.Path, site.Index, t.frontAdvice())
	case at < 0:
		return fmt.Errorf("--index %s is not a page in %s; %s", t.Index, t.Path, t.frontAdvice())
	case len(files) == t.limits.Files:
		return t.tooMany(site.Index)
	}
	name := t.files[at].name
	if !strings.Contains(name, "/") {
		files[site.Index], t.frontCopies = files[name], name
		return nil
	}
	// A copy would lose the links that start from the page's own folder.
	link := html.EscapeString("./" + strings.ReplaceAll((&url.URL{Path: name}).EscapedPath(), "'", "%27"))
	files[site.Index] = fmt.Appendf(nil, `<!doctype html><meta http-equiv="refresh" content="0; url=%s"><a href="%[1]s">%s</a>`,
		link, html.EscapeString(name))
	return nil
}

// soleIndex returns a front page such as INDEX.HTML or index.htm, if there is
// just one.
func (t *tree) soleIndex() (name string) {
	for _, e := range t.files {
		if !strings.Contains(e.name, "/") && adapt.IsIndex(e.name) {
			if name != "" {
				return ""
			}
			name = e.name
		}
	}
	return name
}

// frontAdvice offers the page that is most likely to be the front page.
func (t *tree) frontAdvice() string {
	best, rank := "", 0
	for _, e := range t.files {
		r := 2 * strings.Count(e.name, "/")
		if strings.HasPrefix(strings.ToLower(path.Base(e.name)), "index.") {
			r -= 3
		}
		if adapt.IsPage(e.name) && (best == "" || r < rank) {
			best, rank = e.name, r
		}
	}
	switch dir, name := path.Split(best); {
	case best == "":
		return "it has no HTML page to give to --index. Build the site first, or start one with `relayd site new`"
	case name == site.Index:
		return fmt.Sprintf("publish %s instead, or choose a page with --index %q", safetext.Line(filepath.Join(t.Path, dir)), best)
	default:
		return fmt.Sprintf("choose one, as in --index %q", best)
	}
}
