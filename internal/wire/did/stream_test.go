package did_test

import (
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

func TestSignStreamAgreesWithTheStandardLibrary(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		key := did.KeyFromSeed([32]byte(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "seed")))
		message := rapid.SliceOf(rapid.Byte()).Draw(t, "message")
		sig, err := key.SignStream(func(w io.Writer) (err error) {
			for piece := range slices.Chunk(message, 3) {
				_, err = w.Write(piece)
			}
			return err
		})
		if want := key.Sign(message); err != nil || sig != want {
			t.Fatalf("got %s, %v; want %s", sig, err, want)
		}
	})
}

func TestSignStreamRefusesAMessageThatChanges(t *testing.T) {
	var calls byte
	_, err := did.NewKey().SignStream(func(w io.Writer) error {
		calls++
		_, err := w.Write([]byte{calls})
		return err
	})
	testkit.Refused(t, err, "changed")
}
