package visit

import (
	"context"
	"io"
	"strings"
	"unicode/utf8"

	"relayd/internal/agent/visit/pagetext"
)

// PageBytes is the most text in one page of a reading.
const PageBytes = 20_000

// toMarkdown converts the HTML page at a. Its scripts do not run.
func toMarkdown(ctx context.Context, a address, page io.Reader) (title, markdown string, err error) {
	return pagetext.Markdown(ctx, page, pagetext.Links{Page: a.url, Spell: a.link})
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
