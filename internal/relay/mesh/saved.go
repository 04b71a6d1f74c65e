package mesh

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/relay/store"
)

// The mesh keeps two settings in the store, each as {"v":1, "value":…}.
const (
	membershipSetting, peersSetting = "mesh.membership", "mesh.peers"
	savedVersion                    = 1
)

type saved[T any] struct {
	V     int `json:"v"`
	Value T   `json:"value"`
}

// Membership is what the operator has decided with `relayd mesh`.
type Membership struct {
	// Joined are the addresses from invites, the latest first.
	Joined []string `json:"joined"`
	// Gateway is from the latest invite that named one.
	Gateway string    `json:"gateway"`
	Blocked []peer.ID `json:"blocked"`
}

// LoadMembership returns the zero value if none was saved.
func LoadMembership(db *store.Store) (m Membership, err error) {
	err = load(db, membershipSetting, &m)
	return m, err
}

// Save stores the membership durably.
func (m Membership) Save(db *store.Store) error {
	return db.PutSetting(membershipSetting, saved[Membership]{savedVersion, m})
}

// LoadPeers returns what [SavePeers] stored.
func LoadPeers(db *store.Store) ([]peer.AddrInfo, error) {
	var addrs []string
	if err := load(db, peersSetting, &addrs); err != nil {
		return nil, err
	}
	return p2p.ParsePeers(addrs)
}

// SavePeers remembers peers for the next start.
func SavePeers(db *store.Store, peers []peer.AddrInfo) error {
	return db.PutSetting(peersSetting, saved[[]string]{savedVersion, p2p.Strings(peers...)})
}

func load(db *store.Store, name string, into any) error {
	var s saved[jsontext.Value]
	if err := db.Setting(name, &s); err != nil || s.V == 0 {
		return err
	}
	if s.V > savedVersion {
		return fmt.Errorf("%s in the database has version %d, and this relayd reads %d; upgrade relayd", name, s.V, savedVersion)
	}
	return json.Unmarshal(s.Value, into)
}
