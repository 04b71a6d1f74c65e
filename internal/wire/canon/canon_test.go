package canon_test

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/wire/canon"
)

func wantFormat(t *testing.T, raw, want string) {
	t.Helper()
	if got, err := canon.Format([]byte(raw)); err != nil || string(got) != want {
		t.Errorf("Format(%.200s) = %.200s, %v; want %.200s", raw, got, err, want)
	}
}

func TestVectors(t *testing.T) {
	type vector struct {
		Name      string         `json:"name"`
		Payload   jsontext.Value `json:"payload"`
		Canonical string         `json:"canonical"`
		Python    string         `json:"pythonCanonical"`
	}
	var vectors struct {
		Canonical []vector `json:"canonical"`
		Hazards   []vector `json:"numberHazards"`
	}
	testkit.Vectors(t, &vectors)
	if len(vectors.Canonical) == 0 || len(vectors.Hazards) == 0 {
		t.Fatal("the vectors are empty")
	}
	for _, v := range vectors.Canonical {
		wantFormat(t, string(v.Payload), v.Canonical)
	}
	for _, v := range vectors.Hazards {
		_, err := canon.Marshal(v.Payload)
		testkit.Refused(t, err, "cannot sign the number")
		wantFormat(t, string(v.Payload), v.Python) // What an older signer wrote still verifies.
	}
}

func TestFormat(t *testing.T) {
	for raw, want := range map[string]string{
		"\t{\r\n\"b\" : [ 1 , {} ] ,\t\"a\" : null }\n": `{"a":null,"b":[1,{}]}`,
		`{"\ud83d\ude00":1,"\uff5e":2}`:                 `{"～":2,"😀":1}`, // By UTF-16 unit the order is the reverse.
		`"\u000A\u001F\u007f\/\u2028<&>"`:               "\"\\n\\u001f\x7f/\u2028<&>\"",
		`["e\u0301","\u00e9"]`:                          "[\"e\u0301\",\"\u00e9\"]",
		`[1.0,-0,1E+2,12345678901234567890123]`:         `[1.0,-0,1E+2,12345678901234567890123]`,
		`{"did":1,"DID":2}`:                             `{"DID":2,"did":1}`,
	} {
		wantFormat(t, raw, want)
	}
}

var malformed = map[string]string{
	`{"a":1,"a":1}`:             "duplicate member",
	`{"a":1,"b":2,"\u0061":3}`:  "duplicate member",
	`[{"x":{"a":1,"a":2}}]`:     "duplicate member",
	"\uFEFF{}":                  "byte order mark",
	`{} {}`:                     "data follows",
	`1]`:                        "data follows",
	"\"\xff\"":                  "UTF-8",
	"{\"\xff\":1}":              "UTF-8",
	"\"\xed\xa0\x80\"":          "UTF-8",
	`"\ud800"`:                  "surrogate",
	`{"\udc00x":1}`:             "surrogate",
	"\"a\nb\"":                  "invalid character",
	`[1,]`:                      "invalid character",
	`{"a":1,}`:                  "invalid character",
	`{1:1}`:                     "name must be a string",
	`NaN`:                       "invalid character",
	`{"a":`:                     "EOF",
	``:                          "EOF",
	strings.Repeat("[", 10_000): "nested deeper than 32",
}

func TestRefusals(t *testing.T) {
	for raw, want := range malformed {
		if _, err := canon.Format([]byte(raw)); !errors.Is(err, canon.ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("Format(%.40q): %v, want %q", raw, err, want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "0" + strings.Repeat("}", depth) }
	members := func(n int) string { return "[" + strings.Repeat(`{"a":0},`, n) + "0]" }
	wantFormat(t, nested(32), nested(32))
	wantFormat(t, members(100_000), members(100_000))
	_, err := canon.Format([]byte(nested(33)))
	testkit.Refused(t, err, "nested deeper than 32")
	_, err = canon.Format([]byte(members(100_001)))
	testkit.Refused(t, err, "more than 100000 members")

	_, err = canon.Marshal([]int64{1<<53 - 1, 1 - 1<<53})
	testkit.Must(t, err)
	for _, number := range []any{int64(1 << 53), int64(-1 << 53), 0.5, jsontext.Value("-0")} {
		_, err = canon.Marshal(number)
		testkit.Refused(t, err, "cannot sign")
	}
}

func TestUnmarshalMatchesCaseAndNamesTheMember(t *testing.T) {
	var into struct {
		DID string `json:"did"`
	}
	testkit.Must(t, canon.Unmarshal([]byte(`{"DID":"upper","other":1}`), &into))
	if into.DID != "" {
		t.Fatalf(`"DID" was read as "did"`)
	}
	testkit.Refused(t, canon.Unmarshal([]byte(`{"did":1}`), &into), `member "did" has the wrong type`)
}

// A spelling is one of the many texts of a value, with its canonical text
// worked out from the rules and without the package.
type spelling struct{ any, canonical string }

var shortEscapes = map[rune]string{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

var texts = rapid.StringOfN(rapid.OneOf(rapid.RuneFrom([]rune("ab\"\\/\n\x00\x1f\x7f\u2028～😀")), rapid.Rune()), 0, 6, -1)

func spellString(t *rapid.T, text string) (s spelling) {
	for _, r := range text {
		canonical := string(r)
		if short, ok := shortEscapes[r]; ok {
			canonical = short
		} else if r < 0x20 {
			canonical = fmt.Sprintf(`\u%04x`, r)
		}
		s.canonical += canonical
		if rapid.Bool().Draw(t, "as it is") {
			s.any += canonical
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			s.any += fmt.Sprintf(`\u%04X`, unit)
		}
	}
	return spelling{`"` + s.any + `"`, `"` + s.canonical + `"`}
}

func spellValue(t *rapid.T, depth int) spelling {
	kinds := 4
	if depth == 0 {
		kinds = 2
	}
	switch rapid.IntRange(1, kinds).Draw(t, "kind") {
	case 1:
		return spellString(t, texts.Draw(t, "text"))
	case 2:
		literal := rapid.StringMatching(`null|true|false|-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,3})?([eE][+-]?[0-9])?`).Draw(t, "literal")
		return spelling{literal, literal}
	case 3:
		var loose, canonical []string
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			item := spellValue(t, depth-1)
			loose, canonical = append(loose, item.any), append(canonical, item.canonical)
		}
		return spelling{"[ " + strings.Join(loose, " ,\r\n") + "\t]", "[" + strings.Join(canonical, ",") + "]"}
	}
	return spellObject(t, depth)
}

func spellObject(t *rapid.T, depth int) spelling {
	var loose, sorted []string
	canonical := map[string]string{}
	for _, text := range rapid.SliceOfNDistinct(texts, 0, 5, rapid.ID).Draw(t, "names") {
		name, value := spellString(t, text), spellValue(t, depth-1)
		loose, canonical[text] = append(loose, name.any+" : "+value.any), name.canonical+":"+value.canonical
	}
	byCodePoint := func(a, b string) int { return slices.Compare([]rune(a), []rune(b)) }
	for _, text := range slices.SortedFunc(maps.Keys(canonical), byCodePoint) {
		sorted = append(sorted, canonical[text])
	}
	return spelling{"{\n" + strings.Join(loose, ", ") + " }", "{" + strings.Join(sorted, ",") + "}"}
}

func TestEverySpellingHasOneCanonicalForm(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		s := spellObject(t, 4)
		for _, raw := range []string{s.any, s.canonical} {
			if got, err := canon.Format([]byte(raw)); err != nil || string(got) != s.canonical {
				t.Fatalf("Format(%s) = %s, %v; want %s", raw, got, err, s.canonical)
			}
		}
	})
}

func TestMembersCoverTheObject(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		object := spellObject(t, 3).canonical
		members, err := canon.Members([]byte(object))
		var joined []string
		for _, m := range members {
			if name := spellString(t, m.Name).canonical + ":"; object[m.Start:m.Value] != name {
				t.Fatalf("%+v is not at %s in %s", m, name, object)
			}
			joined = append(joined, object[m.Start:m.End])
		}
		if err != nil || "{"+strings.Join(joined, ",")+"}" != object {
			t.Fatalf("%s has members %q, %v", object, joined, err)
		}
	})
}

func TestEscaperTakesTextInAnyPieces(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		text := texts.Draw(t, "text") + texts.Draw(t, "more")
		var out strings.Builder
		escaper := canon.Escaper{W: &out}
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 5).Draw(t, "size")) {
			_, _ = escaper.Write(piece)
		}
		if want := spellString(t, text).canonical; `"`+out.String()+`"` != want {
			t.Fatalf("got %s, want %s", &out, want)
		}
	})
}

func FuzzFormat(f *testing.F) {
	for raw := range malformed {
		f.Add([]byte(raw))
	}
	f.Add([]byte(`{"b":[1.0,{"\ud83d\ude00":"\u000A","\uff5e":null}], "a":"\/"}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		canonical, err := canon.Format(raw)
		if err != nil {
			if overLimit := strings.Contains(err.Error(), "than"); !overLimit && jsontext.Value(raw).IsValid() {
				t.Fatalf("strict JSON was refused: %v", err)
			}
			return
		}
		meaning := func(text []byte) (v any) {
			decoder := stdjson.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			testkit.Must(t, decoder.Decode(&v))
			return v
		}
		if !jsontext.Value(raw).IsValid() || !reflect.DeepEqual(meaning(raw), meaning(canonical)) {
			t.Fatalf("%q became %q", raw, canonical)
		}
		wantFormat(t, string(canonical), string(canonical))
	})
}
