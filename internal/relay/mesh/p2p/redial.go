package p2p

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/time/rate"
)

const (
	maxRemembered = 16
	// The pause between dials of one peer doubles up to a limit, which depends
	// on whether this node has no router, too few carriers, or enough.
	redialAlone, redialShort, redialEnough = 5 * time.Second, 15 * time.Second, 10 * time.Minute
	// With enough carriers it is at least redialSurplus, since the peer may have
	// closed the connection as one too many.
	redialSurplus = time.Minute
	// A peer that stays down, or refuses this node, is left alone for a tenth of the
	// time that this has lasted, up to these limits. A newcomer has no roster yet,
	// and should connect soon after the organiser lists it. Any other node that is
	// refused has probably been removed.
	redialDown, redialNewcomer, redialRemoved = 2 * time.Minute, time.Minute, time.Hour
	// After a first burst, the remembered peers are saved at most this often,
	// to spare an SD card.
	saveEvery, saveBurst = time.Hour, 8
)

// A dialTarget is a peer that this node dials in order to stay in the mesh.
type dialTarget struct {
	info    peer.AddrInfo
	dialing bool
	last    time.Time
	pause   time.Duration
	// down is since when dials have failed.
	down moment
	// warned is set once the log says that this seed is down, so that it says so only once.
	warned bool
}

type dialTargets struct {
	mu                sync.Mutex
	seeds, remembered []*dialTarget
	// listed are the listeners among the members. The node stays connected to the
	// first keep of them, and dials the others only while it is short of carriers.
	listed       []*dialTarget
	keep         int
	spareTurn    int
	spareDialled time.Time
	unsaved      bool
	saves        *rate.Limiter
}

func (a *dialTargets) load(remembered []peer.AddrInfo) {
	a.saves = rate.NewLimiter(rate.Every(saveEvery), saveBurst)
	for _, info := range remembered[:min(len(remembered), maxRemembered)] {
		a.remembered = append(a.remembered, &dialTarget{info: info})
	}
}

func findTarget(list []*dialTarget, id peer.ID) int {
	return slices.IndexFunc(list, func(a *dialTarget) bool { return a.info.ID == id })
}

// withCarriers adds the peers that carry the circuit addresses among peers: a
// node that only dials out cannot route, but its carrier can.
func (n *Node) withCarriers(peers []peer.AddrInfo) []peer.AddrInfo {
	all := slices.Clone(peers)
	for _, info := range peers {
		for _, addr := range info.Addrs {
			if carrier, ok := relayOf(addr); ok {
				all = append(all, carrier)
			}
		}
	}
	return slices.DeleteFunc(all, func(info peer.AddrInfo) bool { return info.ID == n.ID() })
}

// AddSeeds makes the node dial peers from now on, whenever they are not connected.
// In a community it dials them only while it is short of carriers.
func (n *Node) AddSeeds(peers []peer.AddrInfo) {
	n.targets.mu.Lock()
	defer n.targets.mu.Unlock()
	for _, info := range n.withCarriers(peers) {
		n.peers.get(info.ID).refusing.Store(nil) // The operator wants it dialled now.
		if i := findTarget(n.targets.seeds, info.ID); i >= 0 {
			seed := n.targets.seeds[i]
			seed.info.Addrs = ma.Unique(slices.Concat(seed.info.Addrs, info.Addrs))
		} else {
			n.targets.seeds = append(n.targets.seeds, &dialTarget{info: info})
		}
	}
	n.wakeUpkeep()
}

// Reach dials peers, and returns once one of them can route for this node.
func (n *Node) Reach(ctx context.Context, peers []peer.AddrInfo) error {
	if peers = n.withCarriers(peers); len(peers) == 0 {
		return errors.New("it names no peer but this relay")
	}
	results := make(chan error, len(peers))
	for _, info := range peers {
		go func() {
			err := n.dial(ctx, info)
			if err == nil {
				if routes, _ := n.host.Peerstore().SupportsProtocols(info.ID, dhtProtocol); len(routes) == 0 {
					err = fmt.Errorf("peer %s does not route for a relayd mesh", info.ID)
				} else if err = n.dht.Ping(ctx, info.ID); err == nil {
					// The DHT would add it shortly; a look-up may come sooner.
					_, _ = n.dht.RoutingTable().TryAddPeer(info.ID, true, true)
				}
			}
			results <- err
		}()
	}
	var err error
	for range peers {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

// keptTargets are the peers to which the node stays connected whatever others it has.
// A community's seeds are not among them, since every member has the same few.
func (n *Node) keptTargets() (kept []peer.ID) {
	a := &n.targets
	a.mu.Lock()
	defer a.mu.Unlock()
	targets := a.listed[:min(len(a.listed), a.keep)]
	if n.members.Load() == nil {
		targets = a.seeds
	}
	for _, target := range targets {
		kept = append(kept, target.info.ID)
	}
	return kept
}

// redialTargets dials the targets that are due, and remembers new routers. short
// says that the node has too few carriers.
func (n *Node) redialTargets(routers []peer.ID, short bool) {
	a := &n.targets
	a.mu.Lock()
	longest := redialEnough
	if len(routers) == 0 {
		longest = redialAlone
	} else if short {
		longest = redialShort
	}
	for _, seed := range a.seeds {
		// A seed that is no member may have become one, and be the only peer
		// left that can say so.
		if n.members.Load() == nil || len(routers) == 0 || short && n.isMember(seed.info.ID) {
			n.redial(seed, longest, true)
		}
	}
	kept := min(len(a.listed), a.keep)
	for _, listener := range a.listed[:kept] {
		n.redial(listener, longest, false)
	}
	// The others are tried in turn, so that a start is no flood of dials.
	if spare := a.listed[kept:]; len(spare) > 0 && short && time.Since(a.spareDialled) >= upkeepEvery/2 {
		a.spareTurn, a.spareDialled = (a.spareTurn+1)%len(spare), time.Now()
		n.redial(spare[a.spareTurn], longest, false)
	}
	for _, known := range a.remembered {
		if short && n.isMember(known.info.ID) {
			n.redial(known, longest, false)
		}
	}
	var save []peer.AddrInfo
	n.remember(routers)
	if a.unsaved && n.opts.Remember != nil && a.saves.Allow() {
		a.unsaved = false
		for _, known := range a.remembered {
			save = append(save, known.info)
		}
	}
	a.mu.Unlock()
	if save != nil {
		n.opts.Remember(save)
	}
}

// redial dials a target in the background, if it is due. The caller holds the lock.
func (n *Node) redial(a *dialTarget, longest time.Duration, seed bool) {
	// Only a direct connection can carry circuits, so that is what is kept.
	ctx, connected := n.ctx, n.connected(a.info.ID)
	if slices.ContainsFunc(a.info.Addrs, transportable) {
		ctx = network.WithForceDirectDial(ctx, "circuits need a direct connection")
		connected = n.connectedDirectly(a.info.ID)
	}
	if connected {
		a.pause, a.last, a.warned = 0, time.Now(), false
		a.down.Store(nil)
		return
	}
	if a.dialing || n.blocked(a.info.ID) || time.Since(a.last) < n.redialWait(a, longest) {
		return
	}
	a.dialing = true
	info := a.info
	n.loops.Go(func() {
		err := n.dial(ctx, info)
		n.targets.mu.Lock()
		defer n.targets.mu.Unlock()
		a.dialing, a.last = false, time.Now()
		a.pause = min(max(2*a.pause, upkeepEvery/2), redialEnough)
		if err == nil {
			a.down.Store(nil)
		} else {
			a.down.setIfUnset()
			n.peers.get(info.ID).refusing.Store(nil)
		}
		if err != nil && seed && !a.warned && n.ctx.Err() == nil {
			a.warned = true
			n.opts.Log.Warn("a mesh peer does not answer; it will be tried again", "peer", info.ID, "cause", err)
		}
	})
}

// redialWait is how long after its last dial or connection a target is dialled again.
func (n *Node) redialWait(a *dialTarget, longest time.Duration) time.Duration {
	wait := min(max(a.pause, upkeepEvery/2), longest)
	switch longest {
	case redialEnough:
		wait = max(wait, redialSurplus)
	case redialShort:
		wait = max(wait, min(a.down.age()/10, redialDown))
	}
	whenRefused := redialNewcomer
	if members := n.members.Load(); members == nil || members.IDs[n.ID()] {
		whenRefused = redialRemoved
	}
	return max(wait, min(n.peers.get(a.info.ID).refusing.age()/10, whenRefused))
}

// remember adds routers to the remembered peers. Each change is a write to
// disk, so an entry stays as long as one of its addresses is still right.
func (n *Node) remember(routers []peer.ID) {
	a := &n.targets
	absent := func(known *dialTarget) bool { return !slices.Contains(routers, known.info.ID) }
	present := 0
	for _, known := range a.remembered {
		if !absent(known) {
			present++
		}
	}
	for _, id := range routers {
		i := findTarget(a.remembered, id)
		full := len(a.remembered) == maxRemembered
		if i < 0 && full && present >= wantCarriers {
			continue
		}
		addrs := n.directAddrs(id)
		if len(addrs) == 0 || i >= 0 && slices.ContainsFunc(a.remembered[i].info.Addrs, func(old ma.Multiaddr) bool { return ma.Contains(addrs, old) }) {
			continue
		}
		if i < 0 {
			present++
			if full {
				i = slices.IndexFunc(a.remembered, absent)
			}
		}
		if i >= 0 {
			a.remembered = slices.Delete(a.remembered, i, i+1)
		}
		a.remembered = append(a.remembered, &dialTarget{info: peer.AddrInfo{ID: id, Addrs: addrs}})
		a.unsaved = true
	}
}
