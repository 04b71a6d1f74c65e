package relay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"relayd/internal/relay/gateway"
	"relayd/internal/relay/mailbox"
	"relayd/internal/relay/mesh"
	"relayd/internal/relay/mesh/invite"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// peerRateFactor is how many clients' worth of requests one peer may make,
// since a gateway asks on behalf of all its readers.
const peerRateFactor = 10

// A meshLink is the relay's hold on its mesh, which can start at any time. The
// zero value is a mesh that is off.
type meshLink struct {
	running    atomic.Pointer[mesh.Mesh]
	membership atomic.Pointer[mesh.Membership]
	// These are from the settings, and never change.
	configured     p2p.Options
	invitedGateway string

	// mu is held to start or stop the mesh, and to change the membership.
	mu     sync.Mutex
	closed bool
}

// startMesh runs once the routes exist.
func (r *Relay) startMesh() (err error) {
	l := &r.mesh
	if l.configured, err = r.meshOptions(); err != nil {
		return err
	}
	if line := r.config.Mesh.Invite; line != "" {
		in, err := invite.Parse(line)
		if err != nil {
			return fmt.Errorf("mesh.invite: %w", err)
		}
		l.configured.Seeds, l.invitedGateway = append(l.configured.Seeds, in.AddrInfos()...), in.Gateway
	}
	membership, err := mesh.LoadMembership(r.store)
	if err != nil {
		return err
	}
	l.membership.Store(&membership)
	r.registerMeshCalls()
	return r.runMeshIfWanted()
}

func (r *Relay) meshOptions() (p2p.Options, error) {
	c := r.config.Mesh
	listen, listenErr := parseMeshAddrs("mesh.listen", c.Listen)
	advertise, advertiseErr := parseMeshAddrs("mesh.advertise", c.Advertise)
	seeds, err := p2p.ParsePeers(c.Peers)
	if err != nil {
		err = fmt.Errorf("mesh.peers: %w", err)
	} else if len(c.Listen) == 0 && (len(c.Advertise) > 0 || c.UPnP) {
		err = errors.New("mesh.advertise and mesh.upnp need a port to lead to; set --mesh-listen too")
	}
	return p2p.Options{
		Key: r.key.Private, Listen: listen, Advertise: advertise, Domain: r.config.Domain, UPnP: c.UPnP, Seeds: seeds,
		Rate: float64(peerRateFactor * r.config.RateLimit), Log: r.log,
	}, errors.Join(listenErr, advertiseErr, err)
}

func parseMeshAddrs(setting string, texts []string) (addrs []ma.Multiaddr, err error) {
	for _, text := range texts {
		addr, err := p2p.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", setting, err)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func (r *Relay) runMeshIfWanted() error {
	if l := &r.mesh; len(l.configured.Listen)+len(l.configured.Seeds)+len(l.membership.Load().Joined) == 0 {
		return nil
	}
	return r.runMesh()
}

func (r *Relay) runMesh() error {
	l := &r.mesh
	if l.closed {
		return errors.New("the relay is stopping; try again once it has started")
	}
	membership, opts := l.membership.Load(), l.configured
	joined, err := p2p.ParsePeers(membership.Joined)
	if err != nil {
		return err
	}
	opts.Seeds, opts.Blocked, opts.Handler = slices.Concat(opts.Seeds, joined), membership.Blocked, r.peerRoutes()
	// The list only saves time, so the mesh runs without it.
	if opts.Remembered, err = mesh.LoadPeers(r.store); err != nil {
		r.log.Warn("cannot read the remembered peers", "cause", err)
	}
	opts.Remember = func(peers []peer.AddrInfo) {
		if err := mesh.SavePeers(r.store, peers); err != nil {
			r.log.Warn("cannot remember the mesh's peers", "cause", err)
		}
	}
	m, err := mesh.Start(opts, r.content)
	l.running.Store(m)
	return err
}

func (l *meshLink) stop() error {
	if m := l.running.Swap(nil); m != nil {
		return m.Close()
	}
	return nil
}

func (l *meshLink) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.stop()
}

func (l *meshLink) forGateway() gateway.Mesh {
	if m := l.running.Load(); m != nil {
		return m
	}
	return nil
}

func (l *meshLink) forMailbox() mailbox.Mesh {
	if m := l.running.Load(); m != nil {
		return m
	}
	return nil
}

func (l *meshLink) damaged(kind store.Kind, id did.DID) {
	if m := l.running.Load(); m != nil {
		m.Damaged(kind, id)
	}
}

func (l *meshLink) announce(id did.DID) {
	if m := l.running.Load(); m != nil {
		m.Accepted(store.Site, id)
	}
}

func (l *meshLink) addrs() []string {
	if m := l.running.Load(); m != nil {
		return p2p.Strings(m.Self())
	}
	return nil
}

func (l *meshLink) gatewayURL() string {
	if membership := l.membership.Load(); membership != nil {
		return cmp.Or(membership.Gateway, l.invitedGateway)
	}
	return ""
}

func (l *meshLink) peerCount() (n int, on bool) {
	if m := l.running.Load(); m != nil {
		return len(m.Peers()), true
	}
	return 0, false
}

func (l *meshLink) observed() []string {
	if m := l.running.Load(); m != nil {
		return m.Observed()
	}
	return nil
}
