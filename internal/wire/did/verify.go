package did

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"

	"filippo.io/edwards25519"
)

// ErrSignature is wrapped by every refusal of a signature.
var ErrSignature = errors.New("bad signature")

// DecodeBase64 reads padded standard base64 that re-encodes to the same text,
// so that one value has one spelling.
func DecodeBase64(text []byte) ([]byte, error) {
	raw, err := base64.StdEncoding.Strict().AppendDecode(nil, text)
	// Even the strict decoder skips line breaks; the length shows them.
	if err != nil || base64.StdEncoding.EncodedLen(len(raw)) != len(text) {
		return nil, errors.New("not padded standard base64")
	}
	return raw, nil
}

// Verify checks that sig is d's signature of the concatenated parts.
func (d DID) Verify(sig string, parts ...[]byte) error {
	v, err := d.NewVerifier(sig)
	if err != nil {
		return err
	}
	for _, part := range parts {
		v.hash.Write(part)
	}
	return v.Check()
}

// A Verifier checks a signature over a message that is written to it in
// pieces. It is the check of RFC 8032, section 5.1.7, without the cofactor, as
// in crypto/ed25519. That package needs the whole message in memory, and
// accepts a key or an R of small order, with which anyone can sign.
type Verifier struct {
	hash hash.Hash
	key  *edwards25519.Point
	r    []byte
	s    *edwards25519.Scalar
}

// NewVerifier starts checking sig. Write the message, then call Check.
func (d DID) NewVerifier(sig string) (*Verifier, error) {
	if d.IsZero() {
		return nil, fmt.Errorf("%w: no DID names the signer", ErrSignature)
	}
	if sig == "" {
		return nil, fmt.Errorf("%w: it is missing", ErrSignature)
	}
	raw, err := DecodeBase64([]byte(sig))
	if err != nil || len(raw) != ed25519.SignatureSize {
		return nil, fmt.Errorf("%w: not %d bytes in padded standard base64", ErrSignature, ed25519.SignatureSize)
	}
	key, err := new(edwards25519.Point).SetBytes(d.key[:])
	if err != nil {
		return nil, fmt.Errorf("%w: the key is not on the curve", ErrSignature)
	}
	if hasSmallOrder(key) {
		return nil, fmt.Errorf("%w: the key has small order", ErrSignature)
	}
	s, err := edwards25519.NewScalar().SetCanonicalBytes(raw[32:])
	if err != nil {
		return nil, fmt.Errorf("%w: S is out of range", ErrSignature)
	}
	v := &Verifier{hash: sha512.New(), key: key, r: raw[:32], s: s}
	v.hash.Write(v.r)
	v.hash.Write(d.key[:])
	return v, nil
}

func (v *Verifier) Write(p []byte) (int, error) { return v.hash.Write(p) }

// Check reports whether the signature covers what was written.
func (v *Verifier) Check() error {
	k, err := edwards25519.NewScalar().SetUniformBytes(v.hash.Sum(nil))
	if err != nil {
		return err
	}
	minusKey := new(edwards25519.Point).Negate(v.key)
	r := new(edwards25519.Point).VarTimeDoubleScalarBaseMult(k, minusKey, v.s)
	if !bytes.Equal(r.Bytes(), v.r) {
		return fmt.Errorf("%w: it does not match the content and the signer", ErrSignature)
	}
	if hasSmallOrder(r) {
		return fmt.Errorf("%w: R has small order", ErrSignature)
	}
	return nil
}

func hasSmallOrder(p *edwards25519.Point) bool {
	return new(edwards25519.Point).MultByCofactor(p).Equal(edwards25519.NewIdentityPoint()) == 1
}
