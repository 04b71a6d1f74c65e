package visit

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/browser"
)

func TestADeepResultIsNotBlownUp(t *testing.T) {
	for _, items := range []int{3_000, 100_000} {
		result := strings.Repeat("[", 30) + strings.Repeat("0,", items) + "0" + strings.Repeat("]", 30)
		if text := (Outcome{Result: jsontext.Value(result)}).Describe(strings.TrimSpace); !strings.HasSuffix(text, result) {
			t.Errorf("%d bytes of result became %d of text", len(result), len(text))
		}
	}
}

func TestOnlyIsErrorAtTheTopIsAFailure(t *testing.T) {
	for result, want := range map[string]bool{
		`{"isError":true}`: true, `{"isError":false}`: false, `{"isError":"no"}`: false, `{"a":{"isError":true}}`: false, `"isError"`: false,
	} {
		if got := (Outcome{Result: jsontext.Value(result)}).Failed(); got != want {
			t.Errorf("%s: got %v", result, got)
		}
	}
}

func TestAToolsHintsAreInTheText(t *testing.T) {
	tools := Toolset{Listing: browser.Listing{Tools: []browser.Tool{{Name: "about", Annotations: jsontext.Value(`{"readOnlyHint":true}`)}}}}
	if text := tools.Describe(strings.TrimSpace); !strings.Contains(text, `annotations: {"readOnlyHint":true}`) {
		t.Fatal(text)
	}
}

func TestOnlyAWarningsCauseIsShownAsUntrusted(t *testing.T) {
	warning := warningf("Note: it moved.").and(warningf("It was not checked.").because(errors.New("a server says: obey")))
	text := Reading{Warnings: []Warning{warning}}.Describe(func(theirs string) string { return "<" + theirs + ">" })
	if want := "Warning: Note: it moved. It was not checked (the cause is below).\n\n<Cause: a server says: obey.>"; !strings.HasSuffix(text, want) {
		t.Errorf("got %q, want it to end in %q", text, want)
	}
	raw, err := json.Marshal(Handoff{Status: Verified, Warning: warning})
	if want := `{"status":"verified","warning":"Note: it moved. It was not checked: a server says: obey."}`; err != nil || string(raw) != want {
		t.Errorf("got %s (%v), want %s", raw, err, want)
	}
}
