package p2p

import (
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	ma "github.com/multiformats/go-multiaddr"
)

const (
	// Addresses are kept for this many peers, besides those that are connected or in the routing table.
	peersInBook, addrsInBook = 512, 64
	// The longest address of use is a QUIC circuit through a full-length domain.
	maxAddrParts, maxAddrBytes = 6, 360
)

// libraryBook is what the host asks of a peerstore.
type libraryBook interface {
	peerstore.Peerstore
	peerstore.CertifiedAddrBook
}

// An addressBook forgets the peers that were heard of longest ago. The
// library's own cap refuses new addresses, so a full book could dial nobody new.
// libp2p and the DHT store other peers' addresses only by AddAddr and AddAddrs.
type addressBook struct {
	libraryBook
	recent *lru.Cache[peer.ID, struct{}]
}

// newAddressBook never forgets the peers for which inUse is true. A connected peer is
// counted again when it leaves, since libp2p then adds its addresses anew.
func newAddressBook(inUse func(peer.ID) bool) (*addressBook, error) {
	book, err := pstoremem.NewPeerstore(pstoremem.WithMaxAddressesPerPeer(addrsInBook))
	if err != nil {
		return nil, err
	}
	recent, err := lru.NewWithEvict(peersInBook, func(id peer.ID, _ struct{}) {
		if !inUse(id) {
			book.ClearAddrs(id)
		}
	})
	return &addressBook{book, recent}, err
}

func (b *addressBook) AddAddr(id peer.ID, addr ma.Multiaddr, ttl time.Duration) {
	b.AddAddrs(id, []ma.Multiaddr{addr}, ttl)
}

func (b *addressBook) AddAddrs(id peer.ID, addrs []ma.Multiaddr, ttl time.Duration) {
	b.libraryBook.AddAddrs(id, slices.DeleteFunc(slices.Clone(addrs), overlong), ttl)
	b.recent.Add(id, struct{}{})
}

func overlong(addr ma.Multiaddr) bool {
	return len(addr) > maxAddrParts || len(addr.Bytes()) > maxAddrBytes
}
