package autotls

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/mholt/acmez/v3"
)

const (
	week = 7 * 24 * time.Hour
	// maxPending bounds the orders that are under way at once.
	maxPending = 8
	// orderTimeout ends an order that the CA does not finish.
	orderTimeout = 2 * time.Minute
	// handshakeWait is how long a visitor waits for a new certificate. The
	// server ends a handshake after 10 s; the order goes on without it.
	handshakeWait = 8 * time.Second
	// A name whose order failed waits for failureWait. So do all names once
	// maxFailures are waiting, since the cause is then likely the DNS record.
	failureWait = 20 * time.Minute
	maxFailures = 5
	// ordersFile keeps the times of the last week's orders across restarts.
	ordersFile = "orders.json"
)

// demandState is guarded by the manager's lock.
type demandState struct {
	// ordered has the time of each order that is under way or has succeeded.
	ordered []time.Time
	// pending has a channel for each order under way, closed at its end.
	pending map[string]chan struct{}
	failed  map[string]time.Time
}

// giveUpKey holds, in the context of an order that is tried only once, the
// function that ends it. certmagic would otherwise retry it for 30 days.
type giveUpKey struct{}

func (m *Manager) wantsOnDemand(name string) bool {
	return m.opts.OnDemand != nil && m.opts.OnDemand(name)
}

func (m *Manager) getCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := strings.ToLower(hello.ServerName)
	// The CA's own handshake is part of the order, and must not wait for it.
	if !slices.Contains(hello.SupportedProtos, acmez.ACMETLS1Protocol) {
		if done := m.Demand(hello.Context(), name); done != nil {
			select {
			case <-done:
			case <-hello.Context().Done():
			case <-time.After(handshakeWait):
			}
		}
	}
	return m.hosts.GetCertificate(hello)
}

// Demand starts the order of a certificate if name has none and may have one.
// It returns a channel that is closed when that order ends, or else nil.
func (m *Manager) Demand(ctx context.Context, name string) <-chan struct{} {
	if m.Has(name) || !m.wantsOnDemand(name) {
		return nil
	}
	if done := m.pendingOrder(name); done != nil {
		return done
	}
	if m.load(ctx, name); m.Has(name) || !m.opts.ClockTrusted() {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	d := &m.demand
	// An order that has ended since the checks above has loaded its certificate.
	if d.pending[name] == nil && len(d.pending) < maxPending && m.mayOrder(name) && !m.Has(name) {
		d.pending[name], d.ordered = make(chan struct{}), append(d.ordered, time.Now())
		m.queue <- name // It has room for every pending order.
	}
	return d.pending[name]
}

func (m *Manager) pendingOrder(name string) chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.demand.pending[name]
}

// CanServe reports whether name has a certificate, or would be ordered one if
// [Options.OnDemand] allowed it.
func (m *Manager) CanServe(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.Has(name) || m.demand.pending[name] != nil || m.mayOrder(name)
}

// mayOrder needs the lock.
func (m *Manager) mayOrder(name string) bool {
	d := &m.demand
	maps.DeleteFunc(d.failed, func(_ string, at time.Time) bool { return time.Since(at) > failureWait })
	_, waiting := d.failed[name]
	return !waiting && len(d.failed) < maxFailures && m.orderedThisWeek() < m.opts.WeeklyBudget
}

// orderedThisWeek needs the lock.
func (m *Manager) orderedThisWeek() int {
	m.demand.ordered = slices.DeleteFunc(m.demand.ordered, func(at time.Time) bool { return time.Since(at) > week })
	return len(m.demand.ordered)
}

// orderOnDemand tries once. The order is counted on disk before it is placed,
// and uncounted if the CA issues nothing.
func (m *Manager) orderOnDemand(ctx context.Context, name string) {
	order, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	order, stop := context.WithTimeoutCause(order, orderTimeout, errors.New("the CA did not finish the order in time"))
	defer stop()
	err := m.saveOrders(ctx)
	if err == nil {
		err = m.obtain(context.WithValue(order, giveUpKey{}, giveUp), name)
	}
	failed := err != nil && ctx.Err() == nil
	if failed && order.Err() != nil {
		err = context.Cause(order)
	}

	m.mu.Lock()
	d := &m.demand
	recorded := m.failures[name] != nil
	if failed {
		d.failed[name], d.ordered = time.Now(), d.ordered[:max(len(d.ordered)-1, 0)]
	}
	close(d.pending[name])
	delete(d.pending, name)
	m.mu.Unlock()
	if failed {
		_ = m.saveOrders(ctx) // The file then only counts one order too many.
		if !recorded {
			m.record(name, err)
		}
	}
}

func (m *Manager) saveOrders(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock() // Held while writing, so that an older list never replaces a newer one.
	raw, err := json.Marshal(m.demand.ordered)
	if err == nil {
		err = m.storage.Store(ctx, ordersFile, raw)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errStorage, err)
	}
	return nil
}

func (m *Manager) loadOrders(ctx context.Context) {
	m.demand = demandState{pending: map[string]chan struct{}{}, failed: map[string]time.Time{}}
	raw, err := m.storage.Load(ctx, ordersFile)
	if err == nil {
		err = json.Unmarshal(raw, &m.demand.ordered)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.opts.Log.Warn("cannot read this week's orders; counting from none", "cause", err)
	}
}

// syncOnDemand loads the stored certificates that are wanted on demand, so that
// they are renewed, and unloads those that no longer are.
func (m *Manager) syncOnDemand(ctx context.Context) {
	folders, _ := m.storage.List(ctx, path.Dir(m.folderOf("any")), false) // There are none before the first order.
	for _, folder := range folders {
		switch name := path.Base(folder); {
		case m.pendingOrder(name) != nil || m.isListed(name):
		case !m.wantsOnDemand(name):
			m.unload(name)
		case !m.Has(name):
			m.load(ctx, name)
		}
	}
}

// isListed reports whether a folder is that of one of [Manager.Names].
func (m *Manager) isListed(folder string) bool {
	return slices.ContainsFunc(m.Names(), func(name string) bool { return path.Base(m.folderOf(name)) == folder })
}

// judgeOnDemand gives no remedy when all is well.
func (m *Manager) judgeOnDemand() (detail, remedy string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ordered := m.orderedThisWeek()
	detail = fmt.Sprintf("%d of %d certificates ordered in the last week", ordered, m.opts.WeeklyBudget)
	for _, name := range slices.Sorted(maps.Keys(m.failures)) {
		if failure := m.failures[name]; !slices.Contains(m.names, name) {
			return fmt.Sprintf("%s, and %s failed: %v", detail, name, failure), m.remedy(name, failure)
		}
	}
	if ordered > 0 && ordered >= m.opts.WeeklyBudget {
		remedy = fmt.Sprintf("New sites are served under their paths until %s. Raise tls.weekly_certificates if your CA allows more.",
			m.demand.ordered[0].Add(week).Format(time.DateOnly))
	}
	return detail, remedy
}
