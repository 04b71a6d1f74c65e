package main

import (
	"strings"
	"testing"

	"relayd/internal/testkit"
)

func TestOnlyOneArgumentOfADraftReadsStandardInput(t *testing.T) {
	for _, c := range []dmCommand{{Text: "-", Data: "-"}, {Text: "-", Connect: "-"}, {Text: "hello", Data: "-", Connect: "-"}} {
		_, err := c.draft(&console{In: strings.NewReader(`{"size":2}`)})
		testkit.Refused(t, err, "only one thing")
	}
}
