package mailbox

import (
	"sync"

	"relayd/internal/wire/did"
)

// listeners are the requests that wait for mail, by the DID that they wait for.
type listeners struct {
	mu     sync.Mutex
	groups map[did.DID]*listenerGroup
	total  int
}

// A listenerGroup is the listeners of one DID that the next arrival wakes.
type listenerGroup struct {
	arrived chan struct{}
	count   int
}

// add returns a channel that is closed when mail next arrives for id. Call it
// before looking in the mailbox, so that no arrival falls between the look and
// the wait.
func (l *listeners) add(id did.DID) (arrived <-chan struct{}, remove func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.groups == nil {
		l.groups = map[did.DID]*listenerGroup{}
	}
	group := l.groups[id]
	if group == nil {
		group = &listenerGroup{arrived: make(chan struct{})}
		l.groups[id] = group
	}
	group.count++
	l.total++
	return group.arrived, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.total--
		if group.count--; group.count == 0 && l.groups[id] == group {
			delete(l.groups, id)
		}
	}
}

func (l *listeners) wake(id did.DID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if group := l.groups[id]; group != nil {
		close(group.arrived)
		delete(l.groups, id)
	}
}

func (l *listeners) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}
