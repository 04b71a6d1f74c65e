package did_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mr-tron/base58"
	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

var key = did.KeyFromSeed([32]byte{1})

func TestVectors(t *testing.T) {
	var vectors struct {
		DID []struct {
			Curve     string `json:"curve"`
			PublicHex string `json:"publicHex"`
			DID       string `json:"did"`
		} `json:"did"`
	}
	testkit.Vectors(t, &vectors)
	curves := map[string]bool{}
	for _, v := range vectors.DID {
		parsed, err := did.Parse(v.DID)
		if curves[v.Curve] = true; v.Curve == "p256" {
			testkit.Refused(t, err, "P-256")
			continue
		}
		public, hexErr := hex.DecodeString(v.PublicHex)
		testkit.Must(t, errors.Join(err, hexErr))
		if made := did.FromPublicKey([32]byte(public)); made.String() != v.DID || made != parsed {
			t.Errorf("%s encodes as %s, and %s decodes to %x", v.PublicHex, made, v.DID, parsed.PublicKey())
		}
	}
	if len(curves) != 2 {
		t.Fatalf("the vectors cover %v", curves)
	}
}

var malformed = map[string]string{
	"":                                       "does not start with did:key:",
	"did:web:example.org":                    "does not start with did:key:",
	"DID:KEY:" + key.DID().ZKey():            "does not start with did:key:",
	key.DID().String() + " ":                 "not base58",
	key.DID().String() + "#key-1":            "not base58",
	key.DID().String() + "é":                 "not base58",
	key.DID().String()[:50]:                  "copied whole",
	"did:key:z1" + key.DID().ZKey()[1:]:      "copied whole", // A leading zero byte is no second spelling.
	"did:key:z":                              "not base58",
	"did:key:z" + strings.Repeat("2", 1<<16): "48 characters",

	"did:key:z" + base58.Encode(append([]byte{0xe7, 0x01}, make([]byte, 33)...)):  "secp256k1",
	"did:key:z" + base58.Encode(append([]byte{0x85, 0x24}, make([]byte, 526)...)): "RSA",
}

func TestParseNamesTheFault(t *testing.T) {
	for text, want := range malformed {
		if _, err := did.Parse(text); !errors.Is(err, did.ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.70q): %v, want %q", text, err, want)
		}
	}
}

func TestParseTyped(t *testing.T) {
	id := key.DID()
	for _, typed := range []string{id.ZKey(), " " + id.String() + "\r\n", "\uFEFF" + id.String(), "Did:Key:" + id.ZKey(), "\u00a0" + id.ZKey()} {
		if got, err := did.ParseTyped(typed); got != id {
			t.Errorf("ParseTyped(%q) = %s, %v", typed, got, err)
		}
	}
	if got, _ := did.ParseTyped(strings.ToLower(id.String())); got == id {
		t.Error("the key's case was ignored")
	}
}

func TestEveryKeyHasOneText(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		id := did.FromPublicKey([32]byte(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "key")))
		if parsed, err := did.Parse(id.String()); parsed != id || len(id.ZKey()) != did.ZKeyLength {
			t.Fatalf("%s came back as %s, %v", id, parsed, err)
		}
	})
}

func TestPrintingAKeyShowsNoSecret(t *testing.T) {
	for _, verb := range []string{"%v", "%+v", "%s"} {
		if got := fmt.Sprintf(verb, key); got != "key of "+key.DID().String() {
			t.Errorf("%s prints %s", verb, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range malformed {
		f.Add(text)
	}
	f.Add(key.DID().String())
	f.Fuzz(func(t *testing.T, text string) {
		id, err := did.Parse(text)
		if err == nil && did.FromPublicKey(id.PublicKey()).String() != text {
			t.Fatalf("%q is a second spelling of a key", text)
		}
		if typed, typedErr := did.ParseTyped(text); err == nil && typed != id {
			t.Fatalf("ParseTyped(%q) = %s, %v", text, typed, typedErr)
		}
	})
}
