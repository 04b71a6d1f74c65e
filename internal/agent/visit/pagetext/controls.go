package pagetext

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// rewriteControl puts the state of a form's control into the text: what is
// ticked, chosen, filled in or switched off.
func rewriteControl(n *html.Node) {
	switch n.DataAtom {
	case atom.Input:
		rewriteInput(n)
	case atom.Textarea:
		rename(n, atom.Div)
	case atom.Select:
		rewriteSelect(n)
	case atom.Button:
		surround(n, " ", stateOf(n)+" ")
	case atom.Progress, atom.Meter:
		if value := attribute(n, "value"); value != "" && shortText(n) == "" {
			replace(n, atom.Span, " "+value+" of "+cmp.Or(attribute(n, "max"), "1")+" ")
		}
	}
}

func stateOf(n *html.Node) (state string) {
	if hasAttribute(n, "selected") {
		state += " (selected)"
	}
	if hasAttribute(n, "disabled") {
		state += " (disabled)"
	}
	return state
}

func rewriteInput(n *html.Node) {
	switch kind := strings.ToLower(attribute(n, "type")); kind {
	case "checkbox", "radio":
		// Themes open their menus and tabs with these, and show none of them.
		if strings.Contains(attribute(n, "class"), "toggle") || strings.HasPrefix(attribute(n, "name"), "__") {
			replace(n, atom.Span, "")
			return
		}
		mark := " [ ] "
		if hasAttribute(n, "checked") {
			mark = " [x] "
		}
		replace(n, atom.Span, "")
		n.AppendChild(verbatim(mark))
	case "hidden", "password", "file":
		replace(n, atom.Span, "")
	case "image":
		replace(n, atom.Span, " "+attribute(n, "alt")+" ")
	default:
		text := attribute(n, "value")
		if text != "" {
			text += stateOf(n)
		}
		replace(n, atom.Span, " "+text+" ")
	}
}

// rewriteSelect lists the choices, with slashes between them unless each is one word.
func rewriteSelect(n *html.Node) {
	var choices []string
	separator := " "
	for option := range n.Descendants() {
		choice := ""
		switch option.DataAtom {
		case atom.Optgroup:
			choice = attribute(option, "label") + ":"
		case atom.Option:
			choice = cmp.Or(attribute(option, "label"), shortText(option)) + stateOf(option)
		}
		if strings.Contains(choice, " ") {
			separator = " / "
		}
		if choice != "" {
			choices = append(choices, choice)
		}
	}
	replace(n, atom.Span, " "+strings.ReplaceAll(strings.Join(choices, separator), ": / ", ": ")+" ")
}
