package handoff

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/did"
)

var owner = did.KeyFromSeed([32]byte{1}).DID()

const (
	action = `{"v":1,"action":"dm","to":"DID","connect":"/card/x","suggested_message":"Hello"}`
	next   = `{"v":1,"next":[{"kind":"open","to":7},3,{"kind":"dm","to":"DID","connect":"/card/x","message":"Hello"}]}`
)

func result(t testing.TB, text string) []byte {
	t.Helper()
	raw, err := canon.Format([]byte(strings.ReplaceAll(text, "DID", owner.String())))
	testkit.Must(t, err)
	return raw
}

var everyPlace = map[string]string{ // A result, and what is left without its handoff.
	`{"muretai":` + action + `}`:                                     `{}`,
	`{"a":1,"muretai":` + action + `,"z":2}`:                         `{"a":1,"z":2}`,
	`{"structuredContent":{"a":1,"muretai":` + action + `}}`:         `{"structuredContent":{"a":1}}`,
	`{"handoff":` + next + `,"muretai":null}`:                        `{"muretai":null}`,
	`{"_meta":{"handoff":` + next + `},"handoff":"at noon"}`:         `{"_meta":{},"handoff":"at noon"}`,
	`{"structuredContent":{"handoff":` + next + `}}`:                 `{"structuredContent":{}}`,
	`{"structuredContent":{"_meta":{"handoff":` + next + `}}}`:       `{"structuredContent":{"_meta":{}}}`,
	`{"_meta":{"handoff":{"v":1,"next":[]}},"handoff":` + next + `}`: `{"_meta":{}}`,
	`{"handoff":{"v":9,"next":[]},"muretai":` + action + `,"z":[]}`:  `{"z":[]}`,
}

func TestEveryPlaceIsReadAndRemoved(t *testing.T) {
	want := &Handoff{To: owner, CardURL: "/card/x", Message: "Hello"}
	for text, rest := range everyPlace {
		if got, err := Find(result(t, text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
		if got := Remove(result(t, text)); string(got) != rest {
			t.Errorf("%s: left %s, want %s", text, got, rest)
		}
	}
}

func TestNoHandoff(t *testing.T) {
	quoted := `"{\"muretai\":` + strings.ReplaceAll(action, `"`, `\"`) + `}"`
	for _, text := range []string{
		`null`, `7`, quoted, `{"text":` + quoted + `}`,
		`{"content":[{"type":"text","text":` + quoted + `}]}`,
		`{"structuredContent":` + quoted + `}`,
		`[{"muretai":` + action + `}]`, `["muretai",` + action + `]`,
		`{"review":{"muretai":` + action + `}}`,
		`{"Muretai":` + action + `}`,
		`{"handoff":{"at":"noon"}}`,
		`{"handoff":{"v":1,"next":[{"kind":"open"}]}}`,
	} {
		if got, err := Find(result(t, text)); got != nil || err != nil {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestInvalidHandoffNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		`{"muretai":"DID"}`:                                            "not an object",
		`{"muretai":{"v":2,"action":{},"to":"DID"}}`:                   `"v" is 2`,
		`{"muretai":{"v":"1","action":"dm","to":"DID"}}`:               `"v" is "1"`,
		`{"muretai":{"v":1,"action":"pay","to":"DID"}}`:                `"action" is "pay"`,
		`{"muretai":{"v":1,"action":"dm"}}`:                            `"to" is not`,
		`{"muretai":{"v":1,"action":"dm","to":"DID","connect":[]}}`:    `"connect"`,
		`{"handoff":{"v":2,"next":[{"kind":"dm","to":"DID"}]}}`:        `"v" is 2`,
		`{"handoff":{"v":1,"next":[{"kind":"dm","to":"did:web:ex"}]}}`: `"to" is not`,
	} {
		if got, err := Find(result(t, text)); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %+v, %v; want an error with %s", text, got, err, want)
		}
	}
}

func FuzzFind(f *testing.F) {
	for text := range everyPlace {
		f.Add(result(f, text))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		canonical, err := canon.Format(raw)
		if err != nil {
			return
		}
		if h, _ := Find(canonical); h != nil && h.To.IsZero() {
			t.Fatal("a handoff to no one")
		}
		rest := Remove(canonical)
		if again, err := canon.Format(rest); err != nil || !bytes.Equal(again, rest) {
			t.Fatalf("%s is not canonical: %v", rest, err)
		}
		if h, err := Find(rest); h != nil || err != nil {
			t.Fatalf("%s still has a handoff", rest)
		}
	})
}
