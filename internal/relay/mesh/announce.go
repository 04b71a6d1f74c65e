package mesh

import (
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

const (
	// renewalsPerLife makes a 48-hour record renew every 4 hours.
	renewalsPerLife = 12
	// A sweep takes this many DIDs a second after a first burst, so 10,000 take
	// 17 minutes. What authors publish goes ahead of it, at its own pace.
	sweepRate, sweepBurst, sweepWorkers          = 10, 100, 8
	acceptedRate, acceptedBurst, acceptedWorkers = 50, 200, 32
	// Handing a record to a peer that is connected is one small message.
	handOverRate, handOverBurst = 200, 500
	// settleTime is how long after joining the routing table may still be filling.
	settleTime = 3 * time.Second
)

// A queue holds DIDs in order, each once, so the store's contents bound it.
type queue struct {
	mu      sync.Mutex
	order   []did.DID
	waiting map[did.DID]bool
	ready   chan struct{}
}

func (q *queue) push(id did.DID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = map[did.DID]bool{}
	}
	if !q.waiting[id] {
		q.order, q.waiting[id] = append(q.order, id), true
	}
	signal(q.ready)
}

func (q *queue) pop() (id did.DID, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.order) == 0 {
		q.order, q.waiting = nil, nil
		return did.DID{}, false
	}
	id, q.order = q.order[0], q.order[1:]
	delete(q.waiting, id)
	return id, true
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Accepted announces a DID that is kept here, and brings its other holders and
// this relay to the newest envelopes among them. It never blocks.
func (m *Mesh) Accepted(_ store.Kind, id did.DID) { m.accepted.push(id) }

func (m *Mesh) startAnnouncing(renewEvery time.Duration) {
	moved, arrivals := make(chan struct{}, 1), make(chan []peer.ID)
	m.spawn(m.announceAccepted)
	m.spawn(func() { m.sweepRepeatedly(renewEvery, moved) })
	m.spawn(func() { m.handOver(arrivals) })
	m.spawn(func() {
		var arrived []peer.ID
		for {
			var hand chan<- []peer.ID
			if len(arrived) > 0 {
				hand = arrivals
			}
			select {
			case change := <-m.Changes():
				arrived = append(arrived, change.Arrived...)
				slices.Sort(arrived)
				arrived = slices.Compact(arrived)
				if change.Moved {
					signal(moved)
				}
			case hand <- arrived:
				arrived = nil
			case <-m.ctx.Done():
				return
			}
		}
	})
}

func (m *Mesh) announceAccepted() {
	pace := rate.NewLimiter(acceptedRate, acceptedBurst)
	var workers errgroup.Group
	workers.SetLimit(acceptedWorkers)
	defer workers.Wait() //nolint:errcheck // No worker fails.
	for m.ctx.Err() == nil {
		if id, ok := m.accepted.pop(); ok && pace.Wait(m.ctx) == nil {
			workers.Go(func() error { m.renew(id); return nil })
			continue
		}
		select {
		case <-m.accepted.ready:
		case <-m.ctx.Done():
		}
	}
}

// sweepRepeatedly renews every kept DID on a schedule, and whenever this node
// has been away or has a new address.
func (m *Mesh) sweepRepeatedly(every time.Duration, moved <-chan struct{}) {
	pace := rate.NewLimiter(sweepRate, sweepBurst)
	due := time.NewTimer(every)
	defer due.Stop()
	for {
		next := every
		select {
		case <-due.C:
		case <-moved:
			next = min(every, settleTime)
		case <-m.ctx.Done():
			return
		}
		var workers errgroup.Group
		workers.SetLimit(sweepWorkers)
		count := m.eachKept(pace, func(id did.DID) {
			workers.Go(func() error { m.renew(id); return nil })
		})
		_ = workers.Wait() // No worker fails.
		// A short sweep may have ended before the other holders were in reach.
		if count > sweepBurst {
			next = every
		}
		due.Reset(next)
	}
}

// handOver gives peers that have just connected the records they should keep.
func (m *Mesh) handOver(arrivals <-chan []peer.ID) {
	pace := rate.NewLimiter(handOverRate, handOverBurst)
	for {
		select {
		case peers := <-arrivals:
			count := m.eachKept(pace, func(id did.DID) { m.HandOver(m.ctx, Key(id), peers) })
			// Resting as long again keeps a restless mesh from making this constant.
			if !m.sleep(time.Duration(count) * time.Second / handOverRate) {
				return
			}
		case <-m.ctx.Done():
			return
		}
	}
}

// eachKept calls f, at pace, once for each DID that is hosted or mirrored here.
func (m *Mesh) eachKept(pace *rate.Limiter, f func(did.DID)) (count int) {
	visit := func(id did.DID) error {
		err := pace.Wait(m.ctx)
		if err == nil {
			count++
			f(id)
		}
		return err
	}
	for id, rule := range m.store.Rules() {
		if rule.Mirrored && !rule.Blocked && visit(id) != nil {
			return count
		}
	}
	err := m.store.Each(func(h store.Holding) error {
		rule := m.store.Rule(h.DID)
		if !h.Head.Kept() || rule.Blocked || rule.Mirrored || h.Kind == store.Site && m.keeps(subject{store.Card, h.DID}) {
			return nil
		}
		return visit(h.DID)
	})
	if err != nil && m.ctx.Err() == nil {
		m.log.Error("cannot list what to announce; run `relayd admin check`", "err", err)
	}
	return count
}

// renew announces a DID and reconciles it with its other holders.
func (m *Mesh) renew(id did.DID) {
	var kept []subject
	for _, kind := range store.Kinds {
		if s := (subject{kind, id}); m.keeps(s) {
			kept = append(kept, s)
		}
	}
	if len(kept) == 0 {
		return
	}
	var work sync.WaitGroup
	work.Go(func() { m.Announce(m.ctx, Key(id)) })
	for holder := range m.Providers(m.ctx, Key(id), 2*maxHolders) {
		for _, s := range kept {
			work.Go(func() { m.reconcile(s, holder) })
		}
	}
	work.Wait()
}
