package mailbox

import (
	"sync"

	"relayd/internal/wire/did"
)

// A bell wakes the listeners of a mailbox when mail arrives in it.
type bell struct {
	mu    sync.Mutex
	rooms map[did.DID]*room
	total int
}

// A room is the listeners of one DID that the next ring wakes.
type room struct {
	rung      chan struct{}
	listeners int
}

// listen returns a channel that the next ring closes. Call it before looking in
// the mailbox, so that no arrival falls between the look and the wait.
func (b *bell) listen(id did.DID) (rung <-chan struct{}, leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rooms == nil {
		b.rooms = map[did.DID]*room{}
	}
	r := b.rooms[id]
	if r == nil {
		r = &room{rung: make(chan struct{})}
		b.rooms[id] = r
	}
	r.listeners++
	b.total++
	return r.rung, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.total--
		if r.listeners--; r.listeners == 0 && b.rooms[id] == r {
			delete(b.rooms, id)
		}
	}
}

func (b *bell) ring(id did.DID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.rooms[id]; r != nil {
		close(r.rung)
		delete(b.rooms, id)
	}
}

func (b *bell) waiting() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}
