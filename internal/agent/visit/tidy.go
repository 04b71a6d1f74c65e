package visit

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	// Markdown repeats a list's indent on each line, so deeper ones than this
	// become plain paragraphs.
	maxNesting = 8
	// maxLinkBytes keeps a long address from being repeated in every link.
	maxLinkBytes = 2 << 10
)

var errManyLinks = fmt.Errorf("this page's links, written out, are past the limit of %s; %s", humanize.IBytes(maxPageBytes), readElsewhere)

// A tidier prepares a document for conversion, and notes what its head says.
type tidier struct {
	address address
	// base is what links start from, if the page names one.
	base           *url.URL
	title, refresh string
	// nodes and linkBytes are counted against their limits.
	nodes, linkBytes int
}

var nesting = []atom.Atom{atom.Blockquote, atom.Ul, atom.Ol, atom.Table}

func (p *tidier) tidy(n *html.Node, depth int) error {
	p.noteHead(n)
	nests := slices.Contains(nesting, n.DataAtom)
	if nests {
		depth++
	}
	switch {
	case n.DataAtom == atom.Noscript, nests && depth > maxNesting:
		n.DataAtom, n.Data = atom.Div, "div"
	case n.DataAtom == atom.Table:
		p.tidyTable(n)
	case n.DataAtom == atom.Sup && n.FirstChild != nil: // Or 10³ would read as 103.
		n.InsertBefore(&html.Node{Type: html.TextNode, Data: "^"}, n.FirstChild)
	case n.DataAtom == atom.Option:
		n.InsertBefore(&html.Node{Type: html.TextNode, Data: " "}, n.FirstChild)
	}
	p.tidyAttributes(n)
	if p.nodes++; p.nodes > maxNodes {
		return errManyNodes
	}
	if p.linkBytes > maxPageBytes {
		return errManyLinks
	}
	for child := range n.ChildNodes() {
		if isUnseen(child) {
			continue
		}
		if err := p.tidy(child, depth); err != nil {
			return err
		}
	}
	return nil
}

func (p *tidier) noteHead(n *html.Node) {
	switch {
	case n.DataAtom == atom.Title && p.title == "" && n.FirstChild != nil:
		p.title = clip(strings.Join(strings.Fields(n.FirstChild.Data), " "), 500)
	case n.DataAtom == atom.Base && p.base == nil:
		if href := strings.TrimSpace(attribute(n, "href")); href != "" && len(href) <= maxLinkBytes {
			p.base, _ = p.address.url.Parse(href) // A browser too ignores a bad one.
		}
	case n.DataAtom == atom.Meta && strings.EqualFold(attribute(n, "http-equiv"), "refresh"):
		if _, target, ok := strings.Cut(attribute(n, "content"), "="); ok {
			p.refresh = p.link(strings.Trim(target, `'" `))
		}
	}
}

func (p *tidier) tidyTable(table *html.Node) {
	gaps, ok := spanGaps(table)
	if !ok {
		table.DataAtom, table.Data = atom.Div, "div"
	}
	for _, g := range gaps {
		if p.nodes += g.width; p.nodes <= maxNodes {
			g.fill()
		}
	}
}

func (p *tidier) tidyAttributes(n *html.Node) {
	n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool { return a.Key == "rowspan" || a.Key == "colspan" })
	for i, a := range n.Attr {
		switch a.Key {
		case "href", "src":
			n.Attr[i].Val = p.link(a.Val)
			p.linkBytes += len(n.Attr[i].Val)
		case "title":
			p.linkBytes += len(a.Val)
		}
	}
}

// link is [address.link] from the page's base. It is empty for an overlong link.
func (p *tidier) link(ref string) string {
	if len(ref) > maxLinkBytes {
		return ""
	}
	if p.base != nil {
		if target, err := p.base.Parse(strings.TrimSpace(ref)); err == nil {
			ref = target.String()
		}
	}
	if ref = p.address.link(ref); len(ref) > maxLinkBytes {
		return ""
	}
	return ref
}

func attribute(n *html.Node, key string) string {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == key }); i >= 0 {
		return n.Attr[i].Val
	}
	return ""
}
