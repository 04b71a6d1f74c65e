package pagetext

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A wordSeparator adds the spaces that a page leaves to its stylesheet, so that
// <span>2</span><span>3 oz cans</span> does not read as "23 oz cans".
type wordSeparator struct {
	// last is the last character so far, or 0 at the start of a line.
	last rune
	// oneLetter is set if last was all the text of its node, as a drop cap is.
	oneLetter bool
	// closed is set if an element has ended since last, and opened is the
	// outermost one that has begun since and is still open.
	closed bool
	opened *html.Node
}

// withinWord are the tags that mark a part of a word as readily as a whole one.
var withinWord = []atom.Atom{atom.B, atom.I, atom.Mark, atom.Wbr, atom.Sup, atom.Sub, atom.Ruby, atom.Rt, atom.Bdi, atom.Abbr}

func (s *wordSeparator) separate(n *html.Node) {
	switch {
	case n.Type == html.TextNode:
		s.text(n)
	case n.DataAtom == atom.Pre, n.DataAtom == atom.Br, n.DataAtom == atom.Img:
		*s = wordSeparator{}
	case isBlock(n):
		*s = wordSeparator{}
		s.separateChildren(n)
		*s = wordSeparator{}
	case is(n, withinWord...):
		s.separateChildren(n)
	default:
		if s.opened == nil {
			s.opened = n
		}
		if isInlineCode(n) {
			s.code(n)
		} else {
			s.separateChildren(n)
		}
		if s.closed = true; s.opened == n {
			s.opened = nil
		}
	}
}

func (s *wordSeparator) separateChildren(n *html.Node) {
	for child := range n.ChildNodes() {
		s.separate(child)
	}
}

// code treats highlighted code as one run of text.
func (s *wordSeparator) code(n *html.Node) {
	for part := range n.Descendants() {
		if part.Type == html.TextNode {
			s.text(part)
		}
	}
}

func (s *wordSeparator) text(n *html.Node) {
	if n.Data == "" {
		return
	}
	last, size := utf8.DecodeLastRuneInString(n.Data)
	oneLetter := size == len(n.Data) && unicode.IsLetter(last)
	switch {
	case !s.needsSpace(firstRune(n.Data)):
	case s.opened != nil:
		s.opened.Parent.InsertBefore(textNode(" "), s.opened)
	default:
		n.Data = " " + n.Data
	}
	*s = wordSeparator{last: last, oneLetter: oneLetter}
}

func (s *wordSeparator) needsSpace(next rune) bool {
	switch {
	case !s.closed && s.opened == nil, !takesSpaces(s.last), !takesSpaces(next):
		return false
	case unicode.IsNumber(next) && isAlphanumeric(s.last), unicode.IsUpper(next) && (unicode.IsLower(s.last) || unicode.IsDigit(s.last)):
		return true
	case !s.closed || s.opened == nil, s.oneLetter && unicode.IsLower(next):
		return false
	}
	// One element ends, and the next begins.
	return (isAlphanumeric(s.last) || s.last == ':' || s.last == '%') && (isAlphanumeric(next) || unicode.Is(unicode.Sc, next))
}

// takesSpaces is false for the scripts that put no space between words.
func takesSpaces(r rune) bool {
	return !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

func firstRune(text string) rune {
	r, _ := utf8.DecodeRuneInString(text)
	return r
}
