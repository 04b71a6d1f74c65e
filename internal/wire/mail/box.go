package mail

import (
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"

	"relayd/internal/wire/did"
)

// A box is base64(12-byte random nonce + ChaCha20-Poly1305 output). Its key is
// the HKDF-SHA256 of the static X25519 secret of the two sides, each of whose
// private keys is SHA-256(boxKeyLabel + its Ed25519 seed).
const (
	boxKeyLabel = "agentnet-x25519:"
	boxInfo     = "agentnet-box-v1"
)

// ErrBox is wrapped when a box cannot be sealed or opened.
var ErrBox = errors.New("unusable box")

// A BoxKey seals and opens an identity's mail.
type BoxKey struct {
	signer  did.Key
	private *ecdh.PrivateKey
}

// NewBoxKey derives the box key of an identity.
func NewBoxKey(key did.Key) BoxKey {
	seed := key.Seed()
	scalar := sha256.Sum256(append([]byte(boxKeyLabel), seed[:]...))
	private, _ := ecdh.X25519().NewPrivateKey(scalar[:]) // Any 32 bytes are a key.
	return BoxKey{signer: key, private: private}
}

// EncPub is the public key in lower-case hex.
func (k BoxKey) EncPub() string { return hex.EncodeToString(k.private.PublicKey().Bytes()) }

func (k BoxKey) shared(encPub string) (cipher.AEAD, error) {
	raw, hexErr := hex.DecodeString(encPub)
	public, err := ecdh.X25519().NewPublicKey(raw)
	if hexErr != nil || err != nil {
		return nil, fmt.Errorf("%w: enc_pub is not an X25519 key in hex", ErrBox)
	}
	secret, err := k.private.ECDH(public)
	if err != nil {
		return nil, fmt.Errorf("%w: enc_pub has small order", ErrBox)
	}
	key, err := hkdf.Key(sha256.New, secret, nil, boxInfo, chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	return chacha20poly1305.New(key)
}

// Seal returns plaintext as a signed item that only the holder of encPub can open.
func (k BoxKey) Seal(to did.DID, encPub, id string, plaintext []byte) (Item, error) {
	aead, err := k.shared(encPub)
	if err != nil {
		return Item{}, err
	}
	nonce := make([]byte, aead.NonceSize())
	rand.Read(nonce)
	blob := base64.StdEncoding.EncodeToString(aead.Seal(nonce, nonce, plaintext, nil))
	return Item{To: to, FromEnc: k.EncPub(), ID: id, Blob: blob}.Signed(k.signer), nil
}

// Open returns what the holder of encPub sealed in blob.
func (k BoxKey) Open(encPub, blob string) ([]byte, error) {
	aead, err := k.shared(encPub)
	if err != nil {
		return nil, err
	}
	raw, err := did.DecodeBase64([]byte(blob))
	if err != nil || len(raw) < aead.NonceSize() {
		return nil, fmt.Errorf("%w: not a nonce and a ciphertext in base64", ErrBox)
	}
	plaintext, err := aead.Open(nil, raw[:aead.NonceSize()], raw[aead.NonceSize():], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: it was altered, or sealed with other keys", ErrBox)
	}
	return plaintext, nil
}
