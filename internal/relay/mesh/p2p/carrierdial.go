package p2p

// libp2p opens one circuit to a peer at a time. A try through a carrier that has
// lost power takes the whole dial timeout, and the tries through its other
// carriers time out behind it, again at every later dial. So a circuit is tried
// only through a carrier that is connected, and carriers are dialled beforehand,
// side by side.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"
)

// connectedCarriersOnly keeps the swarm from dialling any other circuit address.
type connectedCarriersOnly struct {
	connmgr.ConnectionGater
	node *Node
}

func (g connectedCarriersOnly) InterceptAddrDial(id peer.ID, addr ma.Multiaddr) bool {
	if carrier, ok := relayOf(addr); ok && !g.node.connectedDirectly(carrier.ID) {
		return false
	}
	return g.ConnectionGater.InterceptAddrDial(id, addr)
}

func (n *Node) connectedDirectly(id peer.ID) bool {
	return n.host.Network().Connectedness(id) == network.Connected
}

// carriersOf returns the carriers in a peer's circuit addresses, other than this node.
func (n *Node) carriersOf(info peer.AddrInfo) (carriers []peer.AddrInfo) {
	for _, addr := range slices.Concat(info.Addrs, n.host.Peerstore().Addrs(info.ID)) {
		carrier, ok := relayOf(addr)
		if !ok || carrier.ID == n.ID() || !n.DealsWith(carrier.ID) {
			continue
		}
		if i := indexOf(carriers, carrier.ID); i >= 0 {
			carriers[i].Addrs = append(carriers[i].Addrs, carrier.Addrs...)
		} else {
			carriers = append(carriers, carrier)
		}
	}
	return carriers
}

// connectAnyWay dials a peer directly and through its connected carriers. Unless
// that works at once, it also dials its other carriers, and tries through each.
func (n *Node) connectAnyWay(ctx context.Context, info peer.AddrInfo) error {
	ctx, cancel := context.WithCancel(overCircuits(ctx))
	defer cancel()
	if direct, _ := network.GetForceDirectDial(ctx); direct || n.connected(info.ID) {
		return n.host.Connect(ctx, info)
	}
	carriers := n.carriersOf(info)
	results, firstFailed := make(chan error, 1+len(carriers)), make(chan struct{})
	tries := 1
	for _, carrier := range carriers {
		if n.connectedDirectly(carrier.ID) {
			// Its connection may be dead without anyone having noticed.
			defer time.AfterFunc(slowAfter, func() { n.probe(carrier.ID) }).Stop()
			continue
		}
		tries++
		go func() {
			select {
			case <-firstFailed:
			case <-time.After(circuitDelay):
			case <-ctx.Done():
				results <- ctx.Err()
				return
			}
			err := n.host.Connect(ctx, carrier)
			if err == nil {
				err = n.host.Connect(ctx, info)
			}
			results <- err
		}()
	}
	go func() {
		err := n.host.Connect(ctx, info)
		if results <- err; err != nil {
			close(firstFailed)
		}
	}()
	var cause error
	for range tries {
		err := <-results
		if err == nil {
			return nil
		}
		// That no address could be tried yet says less than any later failure.
		if cause == nil || errors.Is(cause, swarm.ErrNoGoodAddresses) {
			cause = err
		}
	}
	return cause
}
