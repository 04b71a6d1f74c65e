package browser

import (
	"context"
	"time"
)

// A slot holds one site's page. Only the operation that made it busy may touch
// the page.
type slot struct {
	key  string
	busy bool
	used time.Time
	idle *time.Timer
	page *tab
}

// acquire waits for key's slot or, if it has none, for any that is free.
func (b *Browser) acquire(ctx context.Context, key string) (*slot, error) {
	for {
		b.mu.Lock()
		if b.life.Err() != nil {
			b.mu.Unlock()
			return nil, errClosed
		}
		if s := b.choose(key); s != nil {
			b.work.Add(1)
			if s.key != key {
				b.discard(s)
			}
			s.key, s.busy = key, true
			b.mu.Unlock()
			return s, nil
		}
		freed := b.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (b *Browser) choose(key string) *slot {
	var oldest *slot
	for i := range b.slots {
		switch s := &b.slots[i]; {
		case s.key == key && s.busy:
			return nil
		case s.key == key:
			return s
		case !s.busy && (oldest == nil || s.used.Before(oldest.used)):
			oldest = s
		}
	}
	return oldest
}

func (b *Browser) release(s *slot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.busy, s.used = false, time.Now()
	if s.page == nil {
		s.used = time.Time{} // An empty slot is the first to be taken.
	}
	if s.idle != nil {
		s.idle.Stop()
	}
	s.idle = time.AfterFunc(MaxIdle, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !s.busy && time.Since(s.used) >= MaxIdle && b.life.Err() == nil {
			b.discard(s)
		}
	})
	close(b.freed)
	b.freed = make(chan struct{})
	b.work.Done()
}

// discard closes a slot's page in the background, since a hung one takes a while.
func (b *Browser) discard(s *slot) {
	if s.page != nil {
		b.work.Go(s.page.close)
		s.page = nil
	}
}
