package adapt

import (
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// destinationsInLargeScript parses only the expressions that may navigate.
// They are parsed without their scope, so a name such as location is taken for
// the window's only if the script cannot have declared it anywhere.
func destinationsInLargeScript(code string) map[int]destination {
	declarations := possibleDeclarations(code)
	found := map[int]destination{}
	var current *expression
	finish := func(end int) {
		if end-current.start <= maxParsedBytes {
			prefix := declarations + current.owner
			for _, d := range parseDestinations(prefix + code[current.start:end]) {
				d.start += current.start - len(prefix)
				found[d.start] = d
			}
		}
		current = nil
	}
	for w := range words(code) {
		if current != nil && current.endsBefore(w, code) {
			finish(w[0].start)
		}
		if current == nil {
			current = startOfNavigation(w)
		}
	}
	if current != nil {
		finish(len(code))
	}
	return found
}

// possibleDeclarations is code that declares each of the window's names that a
// script may have declared. A name that is next to a dot, or before a colon, is
// not being declared; any other may be.
func possibleDeclarations(code string) string {
	var declarations strings.Builder
	undeclared := []string{"location", "self", "top", "parent"}
	for w := range words(code) {
		if i := slices.Index(undeclared, w[1].text); i >= 0 && !isDot(w[2]) && !isDot(w[0]) && w[0].text != ":" {
			declarations.WriteString("var " + w[1].text + ";")
			undeclared = slices.Delete(undeclared, i, i+1)
		}
	}
	return declarations.String()
}

func isDot(w word) bool { return w.kind == js.DotToken || w.kind == js.OptChainToken }

// An expression is a part of a script whose end has not been seen yet.
type expression struct {
	start int
	// owner stands in for what comes before a dot at the start, as "f()" does in f().location.
	owner string
	// depth counts the open brackets, and conditions each "?" that still lacks its ":".
	depth, conditions int
}

// startOfNavigation is nil unless the newest word is the "=" or "(" of an
// expression that may send the browser somewhere.
func startOfNavigation(w *window) *expression {
	ofLocation := isDot(w[2]) && w[3].text == "location"
	switch name := w[1].text; {
	case w[0].text == "=" && (name == "location" || ofLocation && (name == "href" || name == "pathname")):
	case w[0].text == "(" && (name == "open" && isDot(w[2]) || ofLocation && (name == "assign" || name == "replace")):
	default:
		return nil
	}
	first := 1
	for first+2 < len(w) && isDot(w[first+1]) && js.IsIdentifier(w[first+2].kind) {
		first += 2
	}
	e := &expression{start: w[first].start, depth: parenthesis(w[0])}
	if first+1 < len(w) && isDot(w[first+1]) {
		e.owner = "other."
	}
	return e
}

// endsBefore takes in the newest word, and reports whether it is past the expression's end.
func (e *expression) endsBefore(w *window, code string) bool {
	switch kind := w[0].kind; {
	case kind == js.OpenParenToken, kind == js.OpenBracketToken, kind == js.OpenBraceToken, kind == js.TemplateStartToken:
		e.depth++
	case kind == js.CloseParenToken, kind == js.CloseBracketToken, kind == js.CloseBraceToken, kind == js.TemplateEndToken:
		e.depth--
	case e.depth > 0:
	case kind == js.SemicolonToken, kind == js.CommaToken, kind == js.TemplateMiddleToken:
		return true
	case kind == js.QuestionToken:
		e.conditions++
	case kind == js.ColonToken:
		e.conditions--
	case js.IsIdentifierName(kind) && endsOperand(w[1]):
		// A statement may end at the end of its line, with no semicolon.
		return strings.ContainsAny(code[w[1].start+len(w[1].text):w[0].start], "\r\n")
	}
	return e.depth < 0 || e.conditions < 0
}
