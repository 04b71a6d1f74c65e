package mailbox

import (
	"sync"

	"relayd/internal/wire/did"
)

// waiters are requests that wait for a change in a mailbox, by its DID.
type waiters struct {
	mu     sync.Mutex
	groups map[did.DID]*waiterGroup
	total  int
}

// A waiterGroup is the waiters of one DID that the next change wakes.
type waiterGroup struct {
	changed chan struct{}
	count   int
}

// add returns a channel that is closed by the next wake of id. Call it
// before looking in the mailbox, so that no change falls between the look and
// the wait.
func (w *waiters) add(id did.DID) (changed <-chan struct{}, remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.groups == nil {
		w.groups = map[did.DID]*waiterGroup{}
	}
	group := w.groups[id]
	if group == nil {
		group = &waiterGroup{changed: make(chan struct{})}
		w.groups[id] = group
	}
	group.count++
	w.total++
	return group.changed, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.total--
		if group.count--; group.count == 0 && w.groups[id] == group {
			delete(w.groups, id)
		}
	}
}

func (w *waiters) wake(id did.DID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if group := w.groups[id]; group != nil {
		close(group.changed)
		delete(w.groups, id)
	}
}

func (w *waiters) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.total
}
