package signed

import (
	"bytes"
	"errors"
	"testing"

	"relayd/internal/wire/did"
)

type note struct {
	Header
	N int `json:"n"`
}

func signedNote(t *testing.T, key did.Key, n int) []byte {
	t.Helper()
	raw, err := Sign(key, note{Header{1, "note"}, n})
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func parseNote(t *testing.T, raw []byte) *Unverified {
	t.Helper()
	doc, err := Parse(raw, "note", 1)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestACachePassesOnlyWhatHasPassed(t *testing.T) {
	key, other := did.KeyFromSeed([32]byte{1}), did.KeyFromSeed([32]byte{2})
	good := signedNote(t, key, 1)
	changed := bytes.Replace(good, []byte(`"n":1`), []byte(`"n":2`), 1)
	for _, cache := range []*Cache{NewCache(10), nil} {
		for range 2 {
			if err := cache.Verify(parseNote(t, good), key.DID()); err != nil {
				t.Fatal(err)
			}
			for name, err := range map[string]error{
				"other content":     cache.Verify(parseNote(t, changed), key.DID()),
				"another signer":    cache.Verify(parseNote(t, good), other.DID()),
				"no signer":         cache.Verify(parseNote(t, good), did.DID{}),
				"another signature": cache.Verify(parseNote(t, signedNote(t, other, 1)), key.DID()),
			} {
				if !errors.Is(err, did.ErrSignature) {
					t.Errorf("%s: got %v", name, err)
				}
			}
		}
	}
}

func TestACacheChecksASignatureOnceWithinItsLimit(t *testing.T) {
	const limit = 3
	key, cache := did.KeyFromSeed([32]byte{1}), NewCache(limit)
	for n := range 10 {
		doc := parseNote(t, signedNote(t, key, n))
		if err := cache.Verify(doc, key.DID()); err != nil {
			t.Fatal(err)
		}
		doc.Sig = "" // A second check would now fail.
		if err := cache.Verify(doc, key.DID()); err != nil || len(cache.passed) > limit {
			t.Fatalf("document %d: %v, with %d cached", n, err, len(cache.passed))
		}
	}
}
