package p2p

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

const (
	// outsiderTime is how long a peer that is no member may stay connected. It
	// is enough for the one request that such a peer may make.
	outsiderTime = 15 * time.Second
	// keptListeners bounds the listening members to which a node always stays
	// connected. It dials the others only while it is short of routers.
	keptListeners = 16
)

var errOutsider = errors.New("the peer is not a member of this community")

// Members limits a node to a set of peers. Any other peer is an outsider: it
// can connect and make one kind of request, and gets no other protocol, not
// even identify. The node sends it no request.
type Members struct {
	IDs map[peer.ID]bool
	// Listeners are members' addresses, which the node dials by itself.
	Listeners []peer.AddrInfo
	// OpenToAll reports whether an outsider may make a request.
	OpenToAll func(*http.Request) bool
}

// admit reports whether id is a member. Without a set, every peer is.
func (m *Members) admit(id peer.ID) bool { return m == nil || m.IDs[id] }

// SetMembers replaces the set of members. By its return, a peer that has left
// the set has lost its connections, and with them its circuits and reservation.
func (n *Node) SetMembers(members *Members) {
	before := n.members.Swap(members)
	n.dialListeners(members)
	for _, id := range n.dht.RoutingTable().ListPeers() {
		if !members.admit(id) {
			n.dht.RoutingTable().RemovePeer(id)
		}
	}
	// A new member's connection is closed too. Identify was refused on it, and
	// runs only once for each connection.
	for _, id := range n.host.Network().Peers() {
		if before.admit(id) != members.admit(id) {
			_ = n.host.Network().ClosePeer(id) // The connection is gone either way.
		}
	}
}

func (n *Node) isMember(id peer.ID) bool { return n.members.Load().admit(id) }

// dialListeners makes the members' listeners dial targets, in an order of this
// node's own, so that a large community's connections are spread among them.
func (n *Node) dialListeners(members *Members) {
	n.targets.mu.Lock()
	defer n.targets.mu.Unlock()
	var listed []*dialTarget
	if members != nil {
		for _, info := range members.Listeners {
			if info.ID != n.ID() {
				listed = append(listed, &dialTarget{info: info})
			}
		}
	}
	rand.Shuffle(len(listed), func(i, j int) { listed[i], listed[j] = listed[j], listed[i] })
	// Connected ones come first, so that a change of members makes few new connections.
	rank := map[peer.ID]int{}
	for _, id := range n.host.Network().Peers() {
		rank[id] = -1
	}
	slices.SortStableFunc(listed, func(a, b *dialTarget) int { return rank[a.info.ID] - rank[b.info.ID] })
	n.targets.listed = listed
	n.wakeUpkeep()
}

// dropOutsiders closes the connections that outsiders have had for long enough.
func (n *Node) dropOutsiders() {
	for _, c := range n.host.Network().Conns() {
		if !n.isMember(c.RemotePeer()) && time.Since(c.Stat().Opened) > outsiderTime {
			go c.Close() // Closing may block, and the connection is gone either way.
		}
	}
}

// memberStreams refuses outsiders every protocol but HTTP. libp2p tells the
// resource manager the protocol of each stream, in either direction, before it
// is used, so this one check covers the DHT, circuits and the rest.
type memberStreams struct {
	network.ResourceManager
	isMember func(peer.ID) bool
}

func (m memberStreams) OpenStream(id peer.ID, dir network.Direction) (network.StreamManagementScope, error) {
	scope, err := m.ResourceManager.OpenStream(id, dir)
	if err != nil {
		return nil, err
	}
	return memberStream{scope, id, m.isMember}, nil
}

type memberStream struct {
	network.StreamManagementScope
	peer     peer.ID
	isMember func(peer.ID) bool
}

func (s memberStream) SetProtocol(name protocol.ID) error {
	if name != Protocol && !s.isMember(s.peer) {
		return errOutsider
	}
	return s.StreamManagementScope.SetProtocol(name)
}
