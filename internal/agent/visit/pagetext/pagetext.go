// Package pagetext turns an HTML page into Markdown that says what the page
// says. Start at [Markdown]. No script runs and no stylesheet is read, so what a
// page means by its looks is judged from its tags, attributes and class names.
//
// A page is parsed within limits (parse.go), rewritten into the few tags that
// Markdown has (tidy.go), and then given to a converter.
package pagetext

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
)

// Links says how to write a page's links.
type Links struct {
	// Page is the page's own address.
	Page *url.URL
	// Spell returns a link as the Markdown should have it, or "" to leave it out.
	Spell func(ref string) string
}

// Markdown converts a page, which must be UTF-8.
func Markdown(ctx context.Context, page io.Reader, links Links) (title, markdown string, err error) {
	doc, err := parsePage(page)
	if err != nil {
		return "", "", err
	}
	t := &tidier{links: links, controlled: controlledIDs(doc)}
	if _, err := t.tidy(doc, surroundings{}); err != nil {
		return "", "", err
	}
	new(wordSeparator).separate(doc)
	joinText(doc)
	conv := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), strikethrough.NewStrikethroughPlugin(),
		commonmark.NewCommonmarkPlugin(
			commonmark.WithLinkEmptyContentBehavior(commonmark.LinkBehaviorSkip),
			commonmark.WithLinkEmptyHrefBehavior(commonmark.LinkBehaviorSkip)),
		table.NewTablePlugin(
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
			table.WithHeaderPromotion(true)),
	))
	conv.Register.UnEscaper(everyBracket, converter.PriorityEarly)
	conv.Register.RendererFor(verbatimTag, converter.TagTypeInline, renderVerbatim, converter.PriorityEarly)
	text, err := conv.ConvertNode(doc, converter.WithContext(ctx))
	if err != nil {
		return "", "", fmt.Errorf("converting the page to Markdown: %w", err)
	}
	if t.refresh != "" {
		return t.title, strings.TrimSpace("This page redirects to <" + t.refresh + ">.\n\n" + string(text)), nil
	}
	return t.title, string(text), nil
}

// everyBracket has each "[" of the text escaped. The converter's own rule looks
// through the rest of the line for a "]", which takes quadratic time.
func everyBracket(text []byte, i int) (width int) {
	if text[i] == '[' {
		return 1
	}
	return -1
}

// verbatimTag holds Markdown of our own, which must not be escaped. A page cannot
// have this tag, since a tag's name has no space.
const verbatimTag = "verbatim markdown"

func verbatim(markdown string) *html.Node {
	n := &html.Node{Type: html.ElementNode, Data: verbatimTag}
	n.AppendChild(textNode(markdown))
	return n
}

func renderVerbatim(_ converter.Context, w converter.Writer, n *html.Node) converter.RenderStatus {
	if n.FirstChild != nil {
		_, _ = w.WriteString(n.FirstChild.Data) // It is a buffer.
	}
	return converter.RenderSuccess
}

// joinText makes one node of each run of text. The converter would join a run
// piece by piece, which takes quadratic time.
func joinText(n *html.Node) {
	var first *html.Node // of the current run
	var run strings.Builder
	for _, child := range slices.Collect(n.ChildNodes()) {
		switch {
		case child.Type != html.TextNode:
			first = nil
			joinText(child)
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
