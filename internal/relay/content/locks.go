package content

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"relayd/internal/wire/did"
)

// siteLocks has a lock for each DID. It is held from choosing a version's blobs
// until that version is recorded, and by collection, so that no blob is deleted
// in between. It is never held while waiting for the network.
type siteLocks struct {
	mu    sync.Mutex
	byDID map[did.DID]*siteLock
}

type siteLock struct {
	held  *semaphore.Weighted
	users int
}

func (all *siteLocks) lock(ctx context.Context, id did.DID) (unlock func(), err error) {
	all.mu.Lock()
	l := all.byDID[id]
	if l == nil {
		l = &siteLock{held: semaphore.NewWeighted(1)}
		all.byDID[id] = l
	}
	l.users++
	all.mu.Unlock()
	leave := func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if l.users--; l.users == 0 {
			delete(all.byDID, id)
		}
	}
	if err := l.held.Acquire(ctx, 1); err != nil {
		leave()
		return nil, err
	}
	return func() { l.held.Release(1); leave() }, nil
}

// largeBytes is the most that a piece of work may take to count as small.
const largeBytes = 256 << 10

// A workLimit bounds how many sites or files are worked on at once, which bounds
// memory. Small ones have slots of their own, so they never queue behind large ones.
type workLimit struct{ small, large *semaphore.Weighted }

func newWorkLimit(small int64) workLimit {
	return workLimit{semaphore.NewWeighted(small), semaphore.NewWeighted(1)}
}

func (l workLimit) enter(ctx context.Context, size int64) (leave func(), err error) {
	slots := l.small
	if size > largeBytes {
		slots = l.large
	}
	if ctx.Err() != nil || !slots.TryAcquire(1) { // Acquire calls ctx.Done, which costs a request for a page a goroutine.
		err = slots.Acquire(ctx, 1)
	}
	return func() { slots.Release(1) }, err
}
