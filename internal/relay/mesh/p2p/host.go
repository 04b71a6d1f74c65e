package p2p

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/observedaddrs"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/conngater"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/quic-go/quic-go"

	"relayd/internal/version"
)

const userAgentPrefix = "relayd/"

// startHost assembles the host from libp2p's parts. libp2p.New would do it in
// one call, but importing it links and initialises WebRTC, WebTransport and
// WebSocket, whose megabytes every idle relay then holds.
func (n *Node) startHost() error {
	bus := eventbus.NewBus()
	conns, err := n.newSwarm(bus)
	if err != nil {
		return err
	}
	observed, err := observedaddrs.NewManager(bus, conns)
	if err != nil {
		return errors.Join(err, conns.Close())
	}
	connManager, err := newConnManager()
	if err != nil {
		return errors.Join(err, conns.Close())
	}
	opts := &basichost.HostOpts{
		EventBus: bus, ConnManager: connManager, AddrsFactory: n.advertised, ObservedAddrsManager: observed,
		UserAgent: userAgentPrefix + version.Version, EnablePing: true, EnableHolePunching: true,
	}
	if n.opts.UPnP {
		opts.NATManager = basichost.NewNATManager
	}
	h, err := basichost.NewHost(conns, opts)
	if err != nil {
		return errors.Join(err, conns.Close())
	}
	// QUIC's sockets close after the connections on them, so they are listed first.
	err = errors.Join(n.addQUIC(conns), n.addTCPAndCircuits(h, conns))
	observed.Start(conns)
	h.Start()
	// Once closed, observed stays subscribed to events but reads none, which would
	// block a host that still runs. So it closes after the host.
	n.host, n.closers = h, append(n.closers, observed.Close, h.Close)
	n.listening.Store(conns)
	return err
}

func (n *Node) newSwarm(bus event.Bus) (*swarm.Swarm, error) {
	id, err := peer.IDFromPrivateKey(n.opts.Key)
	if err != nil {
		return nil, err
	}
	if n.gate, err = conngater.NewBasicConnectionGater(nil); err != nil {
		return nil, err
	}
	for _, blocked := range n.opts.Blocked {
		if err := n.gate.BlockPeer(blocked); err != nil {
			return nil, err
		}
	}
	known, err := newAddressBook(func(other peer.ID) bool { return other == id || n.connected(other) || n.inRoutingTable(other) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(known.AddPrivKey(id, n.opts.Key), known.AddPubKey(id, n.opts.Key.GetPublic())); err != nil {
		return nil, err
	}
	resources, err := newResourceManager()
	if err != nil {
		return nil, err
	}
	return swarm.NewSwarm(id, known, bus,
		swarm.WithResourceManager(memberStreams{resources, n.isMember}), swarm.WithConnectionGater(connectedCarriersOnly{n.gate, n}),
		swarm.WithMetrics(traffic{peers: n.peers}), swarm.WithDialRanker(directFirst), swarm.WithDialTimeout(dialTimeout))
}

func (n *Node) addTCPAndCircuits(h *basichost.BasicHost, conns *swarm.Swarm) error {
	muxer := *yamux.DefaultTransport
	muxer.MaxStreamWindowSize = streamWindow
	muxer.MeasureRTTInterval = 10 * time.Minute // By default both ends measure twice a minute.
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: &muxer}}
	// Noise has no certificate dates, so TCP works before the clock is set.
	security, err := noise.New(noise.ID, n.opts.Key, muxers)
	if err != nil {
		return err
	}
	up, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, conns.ResourceManager(), n.gate)
	if err != nil {
		return err
	}
	// With SO_REUSEPORT a second relay could bind the same port unnoticed.
	// Holes are punched over QUIC.
	transport, err := tcp.NewTCPTransport(up, conns.ResourceManager(), nil, tcp.DisableReuseport())
	if err != nil {
		return err
	}
	return errors.Join(conns.AddTransport(transport), client.AddTransport(h, up))
}

func (n *Node) addQUIC(conns *swarm.Swarm) error {
	seed, err := n.opts.Key.Raw()
	if err != nil {
		return err
	}
	// With the same keys after a restart, this node can tell its peers at once
	// that their old connections are gone.
	keys, err := hkdf.Key(sha256.New, seed, nil, "relayd quic keys", 64)
	if err != nil {
		return err
	}
	resources := conns.ResourceManager()
	// A handshake counts against the limits from its first packet.
	admit := func(ctx context.Context, from *quic.ClientInfo) (context.Context, error) {
		addr, _ := quicreuse.ToQuicMultiaddr(from.RemoteAddr, quic.Version1) // Without one, the overall limits apply.
		scope, err := resources.OpenConnection(network.DirInbound, false, addr)
		if err != nil {
			return ctx, err
		}
		context.AfterFunc(ctx, scope.Done)
		return network.WithConnManagementScope(ctx, scope), nil
	}
	sockets, err := quicreuse.NewConnManager(quic.StatelessResetKey(keys[:32]), quic.TokenGeneratorKey(keys[32:]),
		append([]quicreuse.Option{quicreuse.ConnContext(admit), quicreuse.VerifySourceAddress(resources.VerifySourceAddress)}, n.opts.QUIC...)...)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, sockets.Close)
	// This is sooner than the 15 s of the end that accepts, so only one end sends them.
	sockets.ClientConfig().KeepAlivePeriod = keepAliveEvery
	transport, err := libp2pquic.NewTransport(n.opts.Key, sockets, nil, n.gate, resources)
	if err != nil {
		return err
	}
	return conns.AddTransport(transport)
}
