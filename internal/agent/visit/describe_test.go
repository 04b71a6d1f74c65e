package visit

import (
	"strings"
	"testing"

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
