// Package wiretest makes signed sites, cards and mail for tests.
package wiretest

import (
	"crypto/sha256"
	"encoding/base64"
	"math/rand/v2"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/site"
)

// Key is the same identity for the same name.
func Key(name string) did.Key { return did.KeyFromSeed(sha256.Sum256([]byte(name))) }

// Noise is bytes that do not compress, the same for the same name.
func Noise(name string, size int) string {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(name))).Read(noise) // It never fails.
	return string(noise)
}

// Site signs pairs of path and content, or with none a withdrawal.
func Site(t testing.TB, key did.Key, ts int64, files ...string) *site.Verified {
	t.Helper()
	content := site.Content{Files: map[string][]byte{}}
	for i := 0; i < len(files); i += 2 {
		content.Files[files[i]] = []byte(files[i+1])
	}
	raw, err := site.Sign(key, ts, content)
	testkit.Must(t, err)
	v, err := site.Verify(raw, site.MaxLimits)
	testkit.Must(t, err)
	return v
}

// Card signs a card.
func Card(t testing.TB, key did.Key, ts int64, c card.Card) *card.Verified {
	t.Helper()
	raw, err := card.Sign(key, ts, c)
	testkit.Must(t, err)
	v, err := card.Verify(raw)
	testkit.Must(t, err)
	return v
}

// Item signs mail whose blob is size bytes of noise, which no relay can tell from a box.
func Item(from did.Key, to did.DID, id string, size int) mail.Item {
	return mail.Item{To: to, ID: id, Blob: base64.StdEncoding.EncodeToString([]byte(Noise(id, size)))}.Signed(from)
}
