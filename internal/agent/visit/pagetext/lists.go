package pagetext

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// numberItems writes out the numbers of a list that Markdown would number
// otherwise, so that "see step c" still finds its step. A table's cell can hold
// no list at all.
func numberItems(list *html.Node, inTable bool) {
	items := childrenOf(list, atom.Li)
	kind, reversed := numberingOf(list), hasAttribute(list, "reversed")
	number, step := 1, 1
	if reversed {
		number, step = len(items), -1
	}
	if start, err := strconv.Atoi(attribute(list, "start")); err == nil {
		number = start
	}
	// The converter skips an empty item, and Markdown has numbers of up to nine digits.
	irregular := func(item *html.Node) bool { return hasAttribute(item, "value") || item.FirstChild == nil }
	if !inTable && kind == "1" && !reversed && number >= 0 && number < 1e8 && !slices.ContainsFunc(items, irregular) {
		return
	}
	rename(list, atom.Ul)
	for _, item := range items {
		if value, err := strconv.Atoi(attribute(item, "value")); err == nil {
			number = value
		}
		first := item
		for child := range item.ChildNodes() {
			if !isBlank(child) {
				if child.DataAtom == atom.P {
					first = child
				}
				break
			}
		}
		if item.FirstChild != nil {
			prependText(first, "("+itemLabel(number, kind)+") ")
		}
		number += step
	}
}

// numberingOf is a list's type, which Sphinx and Asciidoctor give as a class.
func numberingOf(list *html.Node) string {
	for class, kind := range map[string]string{"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"} {
		if hasClass(list, class) {
			return kind
		}
	}
	return cmp.Or(attribute(list, "type"), "1")
}

// itemLabel is a number as a list of that type shows it.
func itemLabel(number int, kind string) (label string) {
	switch lower := strings.ToLower(kind); {
	case lower == "a" && number > 0:
		for ; number > 0; number = (number - 1) / 26 {
			label = string(rune('a'+(number-1)%26)) + label
		}
	case lower == "i" && number > 0 && number < 4000:
		numerals := strings.Fields("m cm d cd c xc l xl x ix v iv i")
		for i, worth := range []int{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1} {
			label += strings.Repeat(numerals[i], number/worth)
			number %= worth
		}
	default:
		return strconv.Itoa(number)
	}
	if kind == "A" || kind == "I" {
		return strings.ToUpper(label)
	}
	return label
}

// indentOf is how far the converter indents the lines within an element.
func indentOf(n *html.Node) int {
	switch n.DataAtom {
	case atom.Table:
		return 0
	case atom.Ol:
		start, _ := strconv.Atoi(attribute(n, "start")) // Without one, the count alone is near enough.
		return len(strconv.Itoa(start+len(childrenOf(n, atom.Li))) + ". ")
	}
	return len("- ")
}
