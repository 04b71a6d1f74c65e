package pagetext

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

func isInlineCode(n *html.Node) bool { return is(n, atom.Code, atom.Kbd, atom.Samp, atom.Var) }

// tidyCode reduces a highlighted block to its text and its language.
func tidyCode(pre *html.Node, at surroundings) {
	code, language := codeOf(pre), languageOf(pre)
	switch {
	case strings.TrimSpace(code) == "":
		replace(pre, atom.Div, "")
	case at.inTable:
		replace(pre, atom.Code, code)
	default:
		replace(pre, atom.Pre, code)
		pre.Attr = []html.Attribute{{Key: "class", Val: "language-" + language}}
	}
}

// codeOf is what a visitor would copy from a block of code.
func codeOf(pre *html.Node) string {
	var w codeWriter
	w.writeChildren(pre)
	return string(w.text)
}

// A codeWriter ends each line once, whether the page ends it with a newline, a
// <br>, an element of its own, or several of those.
type codeWriter struct {
	text []byte
	// emptyLine is set after an element for a line that had no text, not even a newline.
	emptyLine bool
}

func (w *codeWriter) writeChildren(n *html.Node) {
	for child := range n.ChildNodes() {
		switch {
		case child.Type == html.TextNode && is(n, atom.Table, atom.Tbody, atom.Tr):
		case child.Type == html.TextNode:
			w.write(child.Data)
		case child.DataAtom == atom.Br:
			w.write("\n")
		case is(child, atom.Script, atom.Style, atom.Template, atom.Button, atom.Svg), looks(child, looksHidden), isLineNumbers(child),
			hasClass(child, "ln") && isOnlyNumbers(child):
		case isBlock(child) || hasClass(child, "line", "token-line", "code-line"):
			w.writeLine(child)
		default:
			w.writeChildren(child)
		}
	}
}

func (w *codeWriter) write(text string) { w.text, w.emptyLine = append(w.text, text...), false }

func (w *codeWriter) writeLine(line *html.Node) {
	if w.emptyLine || (len(w.text) > 0 && w.text[len(w.text)-1] != '\n') {
		w.write("\n")
	}
	start := len(w.text)
	w.writeChildren(line)
	w.emptyLine = len(w.text) == start
}

var lineNumberClass = regexp.MustCompile(`(?i)line-?no|line-?num|ln-num|blob-num|\blnt\b`)

// isLineNumbers reports whether an element only numbers the lines of some code.
func isLineNumbers(n *html.Node) bool {
	class := attribute(n, "class")
	marked := (looks(n, looksUnselectable) && isInCode(n)) || lineNumberClass.MatchString(class) || (n.DataAtom == atom.Td && strings.Contains(class, "gutter"))
	// Prism and others also mark the block, or the line, that has numbers.
	return marked && !hasClass(n, "line", "code-line") && !strings.Contains(class, "language-") &&
		(n.DataAtom != atom.Pre || !hasClass(n, "line-numbers")) && isOnlyNumbers(n)
}

func isInCode(n *html.Node) bool {
	for ancestor := range n.Ancestors() {
		if is(ancestor, atom.Pre, atom.Code) {
			return true
		}
	}
	return false
}

func isOnlyNumbers(n *html.Node) bool {
	for part := range n.Descendants() {
		if part.Type == html.TextNode && strings.TrimLeft(part.Data, "0123456789 \t\r\n\u00a0") != "" {
			return false
		}
	}
	return true
}

// unwrapCodeTable makes a <pre> of a table that only sets code beside its line
// numbers, in one row or in a row for each line. It leaves any other table alone.
func unwrapCodeTable(table *html.Node) {
	var lines []*html.Node
	for _, row := range rowsOf(table) {
		cells := cellsOf(row)
		if len(cells) != 2 || !isOnlyNumbers(cells[0]) {
			return
		}
		if twoBlocks := firstCodeIn(cells[0]) != nil && firstCodeIn(cells[1]) != nil; !twoBlocks && !isLineNumbers(cells[0]) {
			return
		}
		lines = append(lines, cmp.Or(firstCodeIn(cells[1]), cells[1]))
	}
	if len(lines) == 0 {
		return
	}
	language := languageOf(lines[0])
	replace(table, atom.Pre, "")
	table.Attr = []html.Attribute{{Key: "data-lang", Val: language}}
	for _, line := range lines {
		line.Parent.RemoveChild(line)
		table.AppendChild(line)
	}
}

// firstCodeIn looks only near the start, where a highlighter puts its block.
func firstCodeIn(n *html.Node) *html.Node {
	const maxVisited = 20
	visited := 0
	for inner := range n.Descendants() {
		if inner.DataAtom == atom.Pre {
			return inner
		}
		if visited++; visited == maxVisited {
			break
		}
	}
	return nil
}

var (
	// languageClass matches "language-go", Sphinx's "highlight-go", Hexo's "highlight go" and Pandoc's "sourceCode go".
	languageClass = regexp.MustCompile(`(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|highlight\s+|sourceCode\s+|brush:\s*)([\w+#.-]+)`)
	languageName  = regexp.MustCompile(`^[\w+#.-]{1,30}$`)
	noLanguages   = []string{"default", "fallback", "none", "highlight", "notranslate", "numberSource", "rouge", "pygments", "wrapper"}
)

// languageOf looks at a block, and at the few wrappers that highlighters put around it.
func languageOf(pre *html.Node) string {
	const maxWrappers = 8
	for n, i := pre, 0; n != nil && i <= maxWrappers; n, i = n.Parent, i+1 {
		names := []string{attribute(n, "data-lang"), attribute(n, "data-language")}
		for _, match := range languageClass.FindAllStringSubmatch(attribute(n, "class"), -1) {
			names = append(names, match[1])
		}
		for _, name := range names {
			if languageName.MatchString(name) && !slices.Contains(noLanguages, name) {
				return name
			}
		}
		// Higher up, "lang-en" is the language of the prose.
		if !is(n.Parent, atom.Div, atom.Figure, atom.Table, atom.Tbody, atom.Tr, atom.Td) {
			break
		}
	}
	return ""
}
