package httpd

import (
	"sync/atomic"
	"time"

	"relayd/internal/wire/api"
)

// FreeBytes is what a request may hold without asking a [Budget]. The limit on
// connections bounds the sum of those.
const FreeBytes = 16 << 10

// A Budget bounds the memory that requests hold while they wait on clients.
type Budget struct{ left atomic.Int64 }

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget {
	b := &Budget{}
	b.left.Store(size)
	return b
}

// Take claims size bytes if they are there. It never waits.
func (b *Budget) Take(size int64) bool {
	if size <= FreeBytes || b.left.Add(-size) >= 0 {
		return true
	}
	b.left.Add(size)
	return false
}

// Return gives back what Take claimed.
func (b *Budget) Return(size int64) {
	if size > FreeBytes {
		b.left.Add(size)
	}
}

// Busy is the refusal of a request that a budget has no room for.
func Busy() error {
	return api.Errorf(api.Busy, "The relay is handling as much as it can. Try again in a moment.").Retry(time.Second)
}
