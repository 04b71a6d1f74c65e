package adapt

import (
	"iter"
	"strings"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
)

// A word is a token of JavaScript that is neither space nor a comment.
type word struct {
	kind  js.TokenType
	text  string
	start int
}

// isString is true for a string, and for a template with nothing put into it.
func (w word) isString() bool { return w.kind == js.StringToken || w.kind == js.TemplateToken }

// isText is true for a string and for any fixed part of a template.
func (w word) isText() bool {
	return w.isString() || w.kind == js.TemplateStartToken || w.kind == js.TemplateMiddleToken || w.kind == js.TemplateEndToken
}

var jsUnescaper = strings.NewReplacer(`\"`, `"`, `\'`, `'`, "\\`", "`", `\/`, `/`, `\\`, `\`, `\n`, "\n")

// value is the content of a string or of a template's part, without its quotes.
// Any other word is returned as it is.
func (w word) value() string {
	if !w.isText() || len(w.text) < 2 {
		return w.text
	}
	if inner, open := strings.CutSuffix(w.text[1:], "${"); open && !w.isString() {
		return jsUnescaper.Replace(inner)
	}
	return jsUnescaper.Replace(w.text[1 : len(w.text)-1])
}

// A window is the latest words of a script, newest first.
type window [8]word

// after reports whether the newest word follows these, which are in source order.
func (w *window) after(texts ...string) bool {
	for i, text := range texts {
		if w[len(texts)-i].text != text {
			return false
		}
	}
	return true
}

// words slides a window over a script, up to its end or its first lexical error.
func words(code string) iter.Seq[*window] {
	return func(yield func(*window) bool) {
		input := parse.NewInputString(code)
		lexer := js.NewLexer(input)
		var w window
		for {
			kind, raw := lexer.Next()
			if (kind == js.DivToken || kind == js.DivEqToken) && !endsOperand(w[0]) {
				kind, raw = lexer.RegExp()
			}
			switch kind {
			case js.ErrorToken:
				return
			case js.WhitespaceToken, js.LineTerminatorToken, js.CommentToken, js.CommentLineTerminatorToken:
				continue
			}
			end := min(input.Offset(), len(code))
			start := max(0, end-len(raw))
			copy(w[1:], w[:])
			w[0] = word{kind, code[start:end], start}
			if !yield(&w) {
				return
			}
		}
	}
}

// endsOperand reports whether a slash after w divides. The lexer leaves that to
// its caller; only a full parse could tell after ")", where division is usual.
func endsOperand(w word) bool {
	switch w.kind {
	case js.CloseParenToken, js.CloseBracketToken, js.IncrToken, js.DecrToken, js.ThisToken,
		js.TemplateEndToken, js.RegExpToken, js.PrivateIdentifierToken:
		return true
	}
	return w.isString() || js.IsIdentifier(w.kind) || js.IsNumeric(w.kind)
}

// parenthesis is 1 for a word that opens one, -1 for one that closes one, and else 0.
func parenthesis(w word) int {
	switch w.kind {
	case js.OpenParenToken:
		return 1
	case js.CloseParenToken:
		return -1
	default:
		return 0
	}
}
