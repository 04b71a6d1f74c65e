// Package peerkey is the file that holds a relay's own libp2p identity. Cards
// name the relay by it, so a relay has one even while its mesh is off.
package peerkey

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/atomicfile"
)

// FileName is the key's name in the data folder. It holds libp2p's own encoding
// of a private key.
const FileName = "peer.key"

// A Key is a relay's identity.
type Key struct {
	Private crypto.PrivKey
	ID      peer.ID
}

// Load reads the key in dir, and makes one if there is none. The caller holds
// the store open, so no other process does the same.
func Load(dir string) (Key, error) {
	path := filepath.Join(dir, FileName)
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		raw, err = create(path)
	}
	if err != nil {
		return Key{}, fmt.Errorf("the peer key: %w", err)
	}
	key, err := Parse(raw)
	if err != nil {
		return Key{}, fmt.Errorf("%s is damaged (%w); restore a backup, or move it away to get a new peer ID, "+
			"after which each user must run `relayd move` to this relay again", path, err)
	}
	return key, nil
}

// Parse reads the content of a key file.
func Parse(raw []byte) (Key, error) {
	private, err := crypto.UnmarshalPrivateKey(raw)
	if err != nil {
		return Key{}, err
	}
	// The file has no checksum, but it holds both halves, and they must agree.
	sig, err := private.Sign(nil)
	if err != nil {
		return Key{}, err
	}
	if agree, _ := private.GetPublic().Verify(nil, sig); !agree {
		return Key{}, errors.New("its two halves do not match")
	}
	id, err := peer.IDFromPrivateKey(private)
	return Key{private, id}, err
}

func create(path string) ([]byte, error) {
	private, _, err := crypto.GenerateEd25519Key(rand.Reader)
	if err != nil {
		return nil, err
	}
	raw, err := crypto.MarshalPrivateKey(private)
	if err != nil {
		return nil, err
	}
	return raw, atomicfile.WriteFile(path, raw)
}
