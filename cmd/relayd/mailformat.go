package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/home"
	"relayd/internal/safetext"
)

// maxShownData is how much of a message's data is printed. --json has all of it.
const maxShownData = 400

// messageBody shows a message's text, and then a line for each attachment and for its data.
func messageBody(text string, attachments []home.Attachment, data jsontext.Value) string {
	var lines []string
	if text != "" {
		lines = append(lines, quoted(text))
	}
	for _, file := range attachments {
		lines = append(lines, safetext.Line(fmt.Sprintf("  + file %q (%q, %s): %s", file.Name, file.Type, humanize.IBytes(uint64(file.Size)), file.Path)))
	}
	if data != nil {
		shown := fmt.Sprintf("%.*s", maxShownData, []byte(data))
		if len(shown) < len(data) {
			shown += "… (--json has the rest)"
		}
		lines = append(lines, "  + data "+safetext.Line(shown))
	}
	return strings.Join(lines, "\n")
}

// threadLine shows the IDs that --reply-to and --context take. A sender chose them,
// so each is quoted if it is not one plain word.
func threadLine(messageID, contextID, replyTo string) string {
	line := "  id " + quotedForShell(messageID)
	if contextID != "" {
		line += ", context " + quotedForShell(contextID)
	}
	if replyTo != "" {
		line += ", reply to " + quotedForShell(replyTo)
	}
	return safetext.Line(line)
}
