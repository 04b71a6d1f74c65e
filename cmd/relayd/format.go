package main

import (
	"regexp"
	"strings"
	"time"

	"relayd/internal/safetext"
)

func oneLine(reasons string) string { return safetext.Line(strings.ReplaceAll(reasons, "\n", "; ")) }

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// quoted marks each line of a message, so that none can pass for our own output.
func quoted(text string) string {
	return "  | " + strings.ReplaceAll(safetext.Text(text), "\n", "\n  | ")
}

// indented keeps a site's words from passing for relayd's own.
func indented(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

var shellSafe = regexp.MustCompile(`^[\w/:.,@+-]+$`)

// quotedForShell makes text one word of a POSIX shell's command.
func quotedForShell(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
