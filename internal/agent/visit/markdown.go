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

// PageBytes is the most text in one page of a reading.
const PageBytes = 20_000

// toMarkdown converts the HTML page at a. Its scripts do not run.
func toMarkdown(ctx context.Context, a address, page io.Reader) (title, markdown string, err error) {
	doc, err := parsePage(page)
	if err != nil {
		return "", "", err
	}
	p := &tidier{address: a}
	if err := p.tidy(doc, 0); err != nil {
		return "", "", err
	}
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
	if p.refresh != "" {
		return p.title, strings.TrimSpace("This page redirects to <" + p.refresh + ">.\n\n" + string(text)), nil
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

func isUnseen(n *html.Node) bool { return n.DataAtom == atom.Template || n.DataAtom == atom.Svg }

// dropUnseen removes what has no text for a reader, and joins the text around it.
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
