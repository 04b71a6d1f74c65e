package p2p

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"
)

const (
	// outsiderTime is how long a peer that is no member may stay connected. It
	// is enough for the one request that such a peer may make.
	outsiderTime = 15 * time.Second
	// keptListeners is how many other listeners a listener stays connected to, so
	// that a new roster reaches them all. Any other member keeps only its carriers.
	keptListeners = 8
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

func (n *Node) listedAddrs(id peer.ID) []ma.Multiaddr {
	if members := n.members.Load(); members != nil {
		if i := indexOf(members.Listeners, id); i >= 0 {
			return members.Listeners[i].Addrs
		}
	}
	return nil
}

// Refused reports whether the members that this node reaches all treat it as an
// outsider, as they do once it is removed and before it is listed.
func (n *Node) Refused() bool {
	if n.members.Load() == nil || len(n.routers()) > 0 {
		return false
	}
	n.targets.mu.Lock()
	defer n.targets.mu.Unlock()
	return slices.ContainsFunc(slices.Concat(n.targets.listed, n.targets.seeds), func(target *dialTarget) bool {
		return n.peers.get(target.info.ID).refusing.Load() != nil
	})
}

// dialListeners makes the members' listeners dial targets, those that most machines
// can reach first. Otherwise the order is this node's own, so that a community's
// connections are spread among them. It stays the same when others join or leave.
func (n *Node) dialListeners(members *Members) {
	var listeners []peer.AddrInfo
	if members != nil {
		listeners = slices.Clone(members.Listeners)
	}
	position := func(id peer.ID) []byte {
		sum := sha256.Sum256([]byte(n.ID() + id))
		return sum[:]
	}
	slices.SortFunc(listeners, func(a, b peer.AddrInfo) int {
		return cmp.Or(widestScope(b.Addrs)-widestScope(a.Addrs), bytes.Compare(position(a.ID), position(b.ID)))
	})
	n.targets.mu.Lock()
	defer n.targets.mu.Unlock()
	n.targets.listed, n.targets.keep = nil, wantCarriers
	for _, info := range listeners {
		if info.ID != n.ID() {
			n.targets.listed = append(n.targets.listed, &dialTarget{info: info})
		} else if widestScope(info.Addrs) == widestScope(listeners[0].Addrs) {
			// A member with only a private address beside public ones is a home.
			n.targets.keep = keptListeners
		}
	}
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
