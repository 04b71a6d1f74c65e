package visit

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	// PageBytes is the most text in one page of a reading.
	PageBytes = 20_000
	// Markdown repeats a list's indent on each line and a table's columns in
	// each row, so deeper and wider ones than these become plain paragraphs.
	maxNesting = 8
	maxColumns = 32
	// maxLinkBytes keeps a long address from being repeated in every link.
	maxLinkBytes = 2 << 10
)

// toMarkdown converts the HTML page at a. Its scripts do not run.
func toMarkdown(ctx context.Context, a address, page io.Reader) (title, markdown string, err error) {
	doc, err := html.ParseWithOptions(page, html.ParseOptionEnableScripting(false))
	if err != nil {
		return "", "", fmt.Errorf("reading the page's HTML: %w", err)
	}
	p := &tidier{address: a}
	p.tidy(doc, 0)
	conv := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
			table.WithHeaderPromotion(true)),
	))
	conv.Register.PreRenderer(dropUnseen, converter.PriorityEarly-1)
	conv.Register.UnEscaper(everyBracket, converter.PriorityEarly)
	text, err := conv.ConvertNode(doc, converter.WithContext(ctx))
	if err != nil {
		return "", "", fmt.Errorf("converting the page to Markdown: %w", err)
	}
	if len(text) == 0 && p.refresh != "" {
		return p.title, "This page has moved to <" + p.refresh + ">.", nil
	}
	return p.title, string(text), nil
}

// everyBracket has each "[" of the text escaped. The converter's own rule looks
// through the rest of the line for a "]", which takes quadratic time.
func everyBracket(text []byte, i int) (width int) {
	if text[i] == '[' {
		return 1
	}
	return -1
}

// A tidier prepares a document for conversion, and notes what its head says.
type tidier struct {
	address        address
	title, refresh string
}

var nesting = []atom.Atom{atom.Blockquote, atom.Ul, atom.Ol, atom.Table}

func (p *tidier) tidy(n *html.Node, depth int) {
	switch {
	case n.DataAtom == atom.Title && p.title == "" && n.FirstChild != nil:
		p.title = clip(strings.Join(strings.Fields(n.FirstChild.Data), " "), 500)
	case n.DataAtom == atom.Meta && strings.EqualFold(attribute(n, "http-equiv"), "refresh"):
		if _, target, ok := strings.Cut(attribute(n, "content"), "="); ok {
			p.refresh = p.address.link(strings.Trim(target, `'" `))
		}
	case n.DataAtom == atom.Noscript, n.DataAtom == atom.Table && widestRow(n) > maxColumns:
		n.DataAtom, n.Data = atom.Div, "div"
	case slices.Contains(nesting, n.DataAtom):
		if depth++; depth > maxNesting {
			n.DataAtom, n.Data = atom.Div, "div"
		}
	}
	n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool {
		return a.Key == "rowspan" || a.Key == "colspan" && len(a.Val) > 1
	})
	for i, a := range n.Attr {
		if a.Key == "href" || a.Key == "src" {
			if n.Attr[i].Val = p.address.link(a.Val); len(n.Attr[i].Val) > maxLinkBytes {
				n.Attr[i].Val = ""
			}
		}
	}
	for child := range n.ChildNodes() {
		if !isUnseen(child) {
			p.tidy(child, depth)
		}
	}
}

func isUnseen(n *html.Node) bool {
	return n.Type == html.CommentNode || n.DataAtom == atom.Template || n.DataAtom == atom.Svg
}

// dropUnseen removes what a reader would not see, and joins the text around it.
// The converter would join it piece by piece, which takes quadratic time.
func dropUnseen(ctx converter.Context, n *html.Node) {
	var first *html.Node // of a run of text
	var run strings.Builder
	for _, child := range slices.Collect(n.ChildNodes()) {
		kind, _ := ctx.GetTagType(child.Data)
		switch {
		case isUnseen(child), child.Type == html.ElementNode && kind == converter.TagTypeRemove:
			n.RemoveChild(child)
		case child.Type != html.TextNode:
			first = nil
			dropUnseen(ctx, child)
		case first == nil:
			first = child
			run.Reset()
			run.WriteString(child.Data)
		default:
			run.WriteString(child.Data)
			first.Data = run.String()
			n.RemoveChild(child)
		}
	}
}

func attribute(n *html.Node, key string) string {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == key }); i >= 0 {
		return n.Attr[i].Val
	}
	return ""
}

// widestRow counts the cells of a table's own rows.
func widestRow(table *html.Node) (widest int) {
	for section := range table.ChildNodes() {
		for row := range section.ChildNodes() {
			cells := 0
			for cell := range row.ChildNodes() {
				if cell.Type == html.ElementNode {
					cells++
				}
			}
			widest = max(widest, cells)
		}
	}
	return widest
}

// paginate cuts text into at least one page, after a paragraph or a line where
// it can. The pages joined are the text.
func paginate(text string) []string {
	var pages []string
	for len(text) > PageBytes {
		page := clip(text, PageBytes)
		for _, boundary := range []string{"\n\n", "\n", " "} {
			if i := strings.LastIndex(page, boundary); i > PageBytes/2 {
				page = page[:i+len(boundary)]
				break
			}
		}
		pages, text = append(pages, page), text[len(page):]
	}
	return append(pages, text)
}

// clip returns at most limit bytes of valid UTF-8, in whole characters.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
