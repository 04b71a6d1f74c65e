package did

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"io"

	"filippo.io/edwards25519"
)

// SignStream gives the signature that [Key.Sign] would, for a message that need
// not fit in memory. It follows RFC 8032, section 5.1.6, which hashes the
// message twice, so write is called twice.
//
// A signature made from two different messages could give the key away. The two
// are therefore compared, and nothing is signed unless they are the same.
func (k Key) SignStream(write func(io.Writer) error) (string, error) {
	seed := k.Seed()
	expanded := sha512.Sum512(seed[:])
	secret, err := edwards25519.NewScalar().SetBytesWithClamping(expanded[:32])
	if err != nil {
		return "", err
	}
	nonce, first, err := hashToScalar(write, expanded[32:])
	if err != nil {
		return "", err
	}
	r := new(edwards25519.Point).ScalarBaseMult(nonce).Bytes()
	challenge, second, err := hashToScalar(write, r, k.id.key[:])
	if err != nil {
		return "", err
	}
	if !bytes.Equal(first, second) {
		return "", errors.New("the message changed while it was being signed")
	}
	s := edwards25519.NewScalar().MultiplyAdd(challenge, secret, nonce)
	return base64.StdEncoding.EncodeToString(append(r, s.Bytes()...)), nil
}

// hashToScalar reduces the SHA-512 of the prefixes and the message. It also
// returns a digest of the message alone.
func hashToScalar(write func(io.Writer) error, prefixes ...[]byte) (*edwards25519.Scalar, []byte, error) {
	whole, message := sha512.New(), sha256.New()
	for _, prefix := range prefixes {
		whole.Write(prefix)
	}
	if err := write(io.MultiWriter(whole, message)); err != nil {
		return nil, nil, err
	}
	scalar, err := edwards25519.NewScalar().SetUniformBytes(whole.Sum(nil))
	return scalar, message.Sum(nil), err
}
