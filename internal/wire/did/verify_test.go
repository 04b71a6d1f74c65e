package did_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"filippo.io/edwards25519"
	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

var encode = base64.StdEncoding.EncodeToString

func standardAccepts(id did.DID, message, sig []byte) bool {
	public := id.PublicKey()
	return ed25519.Verify(public[:], message, sig)
}

func TestVerifyAgreesWithTheStandardLibrary(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		signer := did.KeyFromSeed([32]byte(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "seed")))
		message := rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "message")
		cut, public := rapid.IntRange(0, len(message)).Draw(t, "cut"), signer.DID().PublicKey()
		sig, _ := base64.StdEncoding.DecodeString(signer.Sign(message))
		if err := signer.DID().Verify(encode(sig), message[:cut], message[cut:]); err != nil || !standardAccepts(signer.DID(), message, sig) {
			t.Fatalf("a good signature was refused: %v", err)
		}
		altered := [][]byte{message, sig, public[:]}[rapid.IntRange(0, 2).Draw(t, "what")]
		altered[rapid.IntRange(0, len(altered)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if err := did.FromPublicKey(public).Verify(encode(sig), message); !errors.Is(err, did.ErrSignature) {
			t.Fatalf("after one bit was flipped: %v", err)
		}
	})
}

func TestAKeyOfSmallOrderSignsNothing(t *testing.T) {
	raw, _ := hex.DecodeString("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")
	orderEight, err := new(edwards25519.Point).SetBytes(raw)
	testkit.Must(t, err)
	// The second is the neutral point again, with y = p + 1.
	keys := [][]byte{raw, slices.Concat([]byte{0xee}, bytes.Repeat([]byte{0xff}, 30), []byte{0x7f})}
	for p := new(edwards25519.Point).Set(orderEight); len(keys) < 9; {
		keys = append(keys, p.Add(p, orderEight).Bytes())
	}
	// R = B and S = 1 fit every message whose hash is a multiple of the order.
	forged := slices.Concat(edwards25519.NewGeneratorPoint().Bytes(), []byte{1}, make([]byte, 31))
	for _, public := range keys {
		id, message := did.FromPublicKey([32]byte(public)), []byte{0}
		for ; !standardAccepts(id, message, forged); message[0]++ {
			if message[0] == 255 {
				t.Fatalf("%x does not have small order", public)
			}
		}
		testkit.Refused(t, id.Verify(encode(forged), message), "the key has small order")
	}
}

func TestAnROfSmallOrderIsRefused(t *testing.T) {
	seed, public, message := key.Seed(), key.DID().PublicKey(), []byte("message")
	expanded := sha512.Sum512(seed[:])
	secret, _ := edwards25519.NewScalar().SetBytesWithClamping(expanded[:32])
	r := edwards25519.NewIdentityPoint().Bytes()
	hash := sha512.Sum512(slices.Concat(r, public[:], message))
	k, _ := edwards25519.NewScalar().SetUniformBytes(hash[:])
	sig := slices.Concat(r, k.Multiply(k, secret).Bytes())
	if !standardAccepts(key.DID(), message, sig) {
		t.Fatal("the signature is not sound otherwise")
	}
	testkit.Refused(t, key.DID().Verify(encode(sig), message), "R has small order")
}

func TestASignatureHasOneSpelling(t *testing.T) {
	message := []byte("m")
	for !strings.ContainsAny(key.Sign(message), "+/") {
		message = append(message, 'm')
	}
	sig := key.Sign(message)
	raw, _ := base64.StdEncoding.DecodeString(sig)
	for _, respelt := range []string{
		strings.TrimRight(sig, "="), sig + "\n", sig[:40] + "\r\n" + sig[40:], " " + sig, base64.URLEncoding.EncodeToString(raw),
		sig[:85] + string(sig[85]+1) + "==", // The bits that no byte uses.
	} {
		testkit.Refused(t, key.DID().Verify(respelt, message), "padded standard base64")
	}

	order, _ := new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)
	s := raw[32:]
	slices.Reverse(s)
	order.Add(order, new(big.Int).SetBytes(s)).FillBytes(s)
	slices.Reverse(s)
	testkit.Refused(t, key.DID().Verify(encode(raw), message), "S is out of range")
	testkit.Refused(t, key.DID().Verify("", message), "missing")
	testkit.Refused(t, did.DID{}.Verify(sig, message), "no DID")
}
