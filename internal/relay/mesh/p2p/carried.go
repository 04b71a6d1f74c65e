package p2p

import (
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	ma "github.com/multiformats/go-multiaddr"
)

// A carrier tells others, through the DHT, the circuit addresses of the peers
// that it carries. It should hear of them by identify. But a peer reserves right
// after it connects, and its first identify answer, which has no such address,
// can be handled after the update that has. So the carrier adds them itself.

// identifySettles is how long after a reservation that mix-up can still happen.
const identifySettles = 15 * time.Second

// newReservations notes who has just asked this node to carry it. It is the
// circuit service's access list, and refuses nobody.
type newReservations struct {
	askedAt sync.Map
	peers   *peerTable
}

func (r *newReservations) AllowReserve(id peer.ID, _ ma.Multiaddr) bool {
	r.askedAt.Store(id, time.Now())
	r.peers.get(id).reserved.setToNow()
	return true
}

func (*newReservations) AllowConnect(peer.ID, ma.Multiaddr, peer.ID) bool { return true }

// IsCarrierOf reports whether a peer is connected directly, and has asked to be
// carried within the life of a reservation.
func (n *Node) IsCarrierOf(id peer.ID) bool {
	return n.connectedDirectly(id) && n.peers.get(id).reserved.within(reservationLife)
}

// addCarriedAddrs gives each newly carried peer an address through this node,
// if it has none.
func (n *Node) addCarriedAddrs() {
	throughSelf := func(addr ma.Multiaddr) bool {
		carrier, ok := relayOf(addr)
		return ok && carrier.ID == n.ID()
	}
	for key, askedAt := range n.reserved.askedAt.Range {
		id, age := key.(peer.ID), time.Since(askedAt.(time.Time))
		if age > identifySettles {
			n.reserved.askedAt.CompareAndDelete(key, askedAt)
		}
		// Within the first half second, the peer's own report is likely still to come.
		if age < upkeepEvery/2 || !n.connectedDirectly(id) || slices.ContainsFunc(n.host.Peerstore().Addrs(id), throughSelf) {
			continue
		}
		own := widestFirst(ma.FilterAddrs(n.host.Addrs(), transportable))
		n.host.Peerstore().AddAddrs(id, circuitsThrough(n.ID(), own[:min(len(own), addrsPerPeer)]), peerstore.ConnectedAddrTTL)
	}
}

// circuitsThrough turns a carrier's addresses into those of a peer that it carries.
func circuitsThrough(carrier peer.ID, addrs []ma.Multiaddr) (circuits []ma.Multiaddr) {
	for _, addr := range addrs {
		circuits = append(circuits, addr.Encapsulate(ma.StringCast("/p2p/"+carrier.String()+"/p2p-circuit")))
	}
	return circuits
}
