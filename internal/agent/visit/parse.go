package visit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxNodes bounds the tags and runs of text in a page, as written and as parsed.
const maxNodes = 500_000

const readElsewhere = "read another page, or open this one in a browser"

var errManyNodes = fmt.Errorf("this page is past the limit of %s tags and runs of text; %s", humanize.Comma(maxNodes), readElsewhere)

// parsePage parses as much of a page as Markdown can show.
//
// An HTML parser copies each unclosed formatting tag, with its attributes, into
// every later paragraph, but keeps only three that are alike. So it is given
// few kinds of them, with few attributes, and its tree grows as the page does.
func parsePage(page io.Reader) (*html.Node, error) {
	var simple bytes.Buffer
	tokens := html.NewTokenizer(page)
	previous := html.Token{Type: html.TextToken}
	for count := 0; tokens.Next() != html.ErrorToken; count++ {
		if count == maxNodes {
			return nil, errManyNodes
		}
		t := tokens.Token()
		if t.DataAtom == atom.Noscript || t.Type == html.SelfClosingTagToken {
			tokens.NextIsNotRawText()
		}
		if t.DataAtom == atom.Code && previous.DataAtom == atom.Pre {
			previous.Attr = append(previous.Attr, t.Attr...) // Its class names the language.
		}
		simple.WriteString(simplified(previous))
		previous = t
	}
	if err := tokens.Err(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("reading the page's HTML: %w", err)
	}
	simple.WriteString(simplified(previous))
	doc, err := html.ParseWithOptions(&simple, html.ParseOptionEnableScripting(false))
	if err != nil {
		return nil, fmt.Errorf("this page's tags are nested too deeply (%w); %s", err, readElsewhere)
	}
	return doc, nil
}

var (
	// synonyms are the tags that Markdown does not tell apart.
	synonyms = map[atom.Atom]atom.Atom{
		atom.Strong: atom.B, atom.Em: atom.I, atom.Strike: atom.S, atom.Tt: atom.Code, atom.Xmp: atom.Pre, atom.Plaintext: atom.Pre,
	}
	meaningless = []atom.Atom{atom.Big, atom.Font, atom.Nobr, atom.Small, atom.U}
	styles      = []atom.Atom{atom.B, atom.Code, atom.I, atom.S}
	// usedAttributes are those that a tidier or the converter reads.
	usedAttributes = []string{"align", "alt", "class", "colspan", "content", "href", "http-equiv", "role", "rowspan", "src", "start", "title"}
)

// simplified spells a token again. Text is escaped, so the parser finds no tag
// that the tokenizer did not.
func simplified(t html.Token) string {
	kind := cmp.Or(synonyms[t.DataAtom], t.DataAtom)
	if t.Type == html.CommentToken || slices.Contains(meaningless, kind) {
		return ""
	}
	t.Data = cmp.Or(kind.String(), t.Data)
	var kept []html.Attribute
	for _, a := range t.Attr {
		if !slices.Contains(styles, kind) && slices.Contains(usedAttributes, a.Key) && len(kept) < len(usedAttributes) {
			kept = append(kept, a)
		}
	}
	t.Attr = kept
	return t.String()
}
