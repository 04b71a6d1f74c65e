package messaging

import (
	"context"
	"sync"
	"time"
)

// A bell wakes every goroutine that waits for it.
type bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

// next is closed by the next ring. Call it before looking for work.
func (b *bell) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// pause waits for d or for wake, and reports whether ctx still runs.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
