// Package safetext makes other people's text safe to print on a terminal.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Text spells out the characters that could move the cursor, recolour or
// reorder what is shown. Line breaks and tabs stay.
func Text(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t", goEscape) }

// Line is [Text] for a value that must stay on its line and in its column.
func Line(s string) string { return escape(s, "", goEscape) }

// JSON is [Text] for encoded JSON, whose meaning it keeps. An encoder leaves
// DEL, the C1 controls and the direction marks raw.
func JSON(s string) string {
	return escape(s, "\n\t\r", func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

func escape(s, keep string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) && !strings.ContainsRune(keep, r) {
			b.WriteString(spell(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
