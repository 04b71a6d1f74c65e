// Package p2p is a relay's libp2p node: it stays connected,
// stays reachable behind NAT, keeps and finds provider records, and carries
// HTTP between peers. It knows nothing of envelopes. Start with [Start].
//
// A router is a peer that accepts connections and is in the DHT's routing
// table. A carrier is a router through which others can reach this node.
package p2p

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	dht "github.com/libp2p/go-libp2p-kad-dht"
	pb "github.com/libp2p/go-libp2p-kad-dht/pb"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/net/conngater"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// Options describe a node. Only Key, Handler and Log are required.
type Options struct {
	Key crypto.PrivKey
	// Listen is empty for a node that only dials out.
	Listen []ma.Multiaddr
	// Advertise and Domain tell peers of an address that no interface shows,
	// such as a forwarded port.
	Advertise []ma.Multiaddr
	Domain    string
	UPnP      bool

	// Seeds are the peers that the operator named. Remembered are those that
	// an earlier run passed to Remember, which is called when the list changes.
	Seeds      []peer.AddrInfo
	Remembered []peer.AddrInfo
	Remember   func([]peer.AddrInfo)
	Blocked    []peer.ID
	// Members is nil for a mesh that any peer may join.
	Members *Members

	// Handler answers peers. A request's RemoteAddr is the peer's ID.
	Handler http.Handler
	// Rate is the requests a second that one peer may make. Zero is no limit.
	Rate float64
	// SiteBytes sizes the circuits that this node carries for others.
	SiteBytes int64
	// RecordLife is how long this node keeps a provider record that is not
	// renewed. Zero is [DefaultRecordLife].
	RecordLife time.Duration
	// QUIC are more options for the QUIC sockets. A simulated network replaces
	// the sockets through them.
	QUIC []quicreuse.Option
	Log  *slog.Logger
}

// A Node is safe for concurrent use.
type Node struct {
	opts      Options
	host      host.Host
	dht       *dht.IpfsDHT
	messenger *pb.ProtocolMessenger
	gate      *conngater.BasicConnectionGater
	client    *http.Transport
	peers     *peerTable
	members   atomic.Pointer[Members]

	// inTable has the IDs in the DHT's routing table.
	inTable  sync.Map
	targets  dialTargets
	circuits circuits
	reserved newReservations
	// These limit the requests that this node forwards as a carrier.
	forwards    *semaphore.Weighted
	forwardPace *rate.Limiter
	// listening is the swarm, once there is one: the host asks for its
	// addresses while it is still being built.
	listening atomic.Pointer[swarm.Swarm]
	served    atomic.Int64
	// recordsLost says that a router may have missed a record, or has gone.
	recordsLost atomic.Bool

	wake    chan struct{}
	changes chan Change

	ctx     context.Context
	stop    context.CancelFunc
	loops   sync.WaitGroup
	closers []func() error
}

// Start listens, and connects to peers in the background.
func Start(opts Options) (_ *Node, err error) {
	n := &Node{opts: opts, peers: newPeerTable(opts.Rate), wake: make(chan struct{}, 1), changes: make(chan Change)}
	n.reserved.peers, n.forwards, n.forwardPace = n.peers, semaphore.NewWeighted(maxForwards), rate.NewLimiter(forwardRate, 2*forwardRate)
	n.members.Store(opts.Members)
	n.ctx, n.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	for _, step := range []func() error{n.startHost, n.startDHT, n.startRelay, n.startHTTP, n.startUpkeep} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("starting the mesh: %w", err)
		}
	}
	for _, addr := range opts.Listen {
		if err := n.host.Network().Listen(addr); err != nil {
			return nil, fmt.Errorf("the mesh cannot listen on %s: %w; choose another --mesh-listen", addr, err)
		}
	}
	n.AddSeeds(opts.Seeds)
	n.dialListeners(opts.Members)
	return n, nil
}

// startRelay offers circuits. libp2p's own option for that would wait for proof of a
// public address, which a loopback or LAN mesh never has.
func (n *Node) startRelay() error {
	if !n.listens() {
		return nil
	}
	service, err := relay.New(n.host, relay.WithResources(circuitLimits(n.opts.SiteBytes)), relay.WithACL(&n.reserved))
	if err != nil {
		return err
	}
	n.closers = append(n.closers, service.Close)
	return nil
}

func (n *Node) listens() bool { return len(n.opts.Listen) > 0 }

// Close leaves the network. A second call does nothing.
func (n *Node) Close() (err error) {
	n.stop()
	n.loops.Wait()
	for i := len(n.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, n.closers[i]())
	}
	n.closers = nil
	return err
}

// ID is this node's peer ID.
func (n *Node) ID() peer.ID { return n.host.ID() }

// Block drops a peer's connections and refuses new ones, in both directions.
func (n *Node) Block(id peer.ID) error {
	if err := n.gate.BlockPeer(id); err != nil {
		return err
	}
	n.dht.RoutingTable().RemovePeer(id)
	return n.host.Network().ClosePeer(id)
}

// Unblock undoes [Node.Block].
func (n *Node) Unblock(id peer.ID) error { return n.gate.UnblockPeer(id) }

func (n *Node) blocked(id peer.ID) bool { return !n.gate.InterceptPeerDial(id) }

// DealsWith reports whether a peer is a member and is not blocked.
func (n *Node) DealsWith(id peer.ID) bool { return n.isMember(id) && !n.blocked(id) }

// identified records what the identify protocol has shown.
func (n *Node) identified(e event.EvtPeerIdentificationCompleted) {
	state := n.peers.get(e.Peer)
	state.refusing.Store(nil)
	if relayed(e.Conn.RemoteMultiaddr()) {
		return
	}
	// A restart loses the records that a peer keeps. It also gives the peer's signed
	// list of addresses a new number, which tells it from a mere new connection.
	number := addrListNumber(e)
	if e.Conn.ID() != state.identifiedConn && (state.missedRecord.Swap(false) || number == 0 || number != state.addrListNumber) {
		state.lacksRecords.Store(true)
	}
	state.identifiedConn, state.addrListNumber = e.Conn.ID(), number
	if e.ObservedAddr != nil {
		// A copy, since a pointer into e would keep the connection and its buffers.
		state.observed.Store(new(e.ObservedAddr))
	}
	// A host behind one-to-one NAT does not know the address that reached it.
	if n.dialled(e.Conn) {
		n.host.Peerstore().AddAddr(e.Peer, e.Conn.RemoteMultiaddr(), peerstore.ConnectedAddrTTL)
	}
}

// addrListNumber is 0 if the peer sent no signed list of addresses.
func addrListNumber(e event.EvtPeerIdentificationCompleted) uint64 {
	var list peer.PeerRecord
	if e.SignedPeerRecord == nil || e.SignedPeerRecord.TypedRecord(&list) != nil {
		return 0
	}
	return list.Seq
}

// dialled reports whether c shows that its peer accepts connections. One that
// followed a circuit may be a punched hole, which nobody else can use.
func (n *Node) dialled(c network.Conn) bool {
	return c.Stat().Direction == network.DirOutbound && n.onlyDirect(c.RemotePeer())
}

// onlyDirect reports whether no connection to a peer is a circuit.
func (n *Node) onlyDirect(id peer.ID) bool {
	return !slices.ContainsFunc(n.host.Network().ConnsToPeer(id), func(c network.Conn) bool { return relayed(c.RemoteMultiaddr()) })
}
