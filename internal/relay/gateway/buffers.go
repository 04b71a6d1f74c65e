package gateway

import (
	"math/bits"
	"sync"

	"relayd/internal/relay/httpd"
)

// A file that fits a buffer is read and checked whole and sent in one write. A
// larger file, or a range, goes through a buffer of streamBufferBytes. Without a
// buffer a file is checked and sent a block at a time, so slow readers can use
// up the budget but cannot use more.
const (
	streamBufferBytes = 128 << 10

	minBufferBits = 12
	maxBufferBits = 21
	bufferBudget  = 16 << 20
)

var (
	bufferPools [maxBufferBits + 1]sync.Pool
	buffersHeld = httpd.NewBudget(bufferBudget)
)

type buffer struct {
	bytes []byte
	bits  int
}

// takeBuffer returns a buffer of length size, or nil if there is none to spare.
func takeBuffer(size int64) *buffer {
	n := max(bits.Len64(uint64(max(size, 1)-1)), minBufferBits)
	if n > maxBufferBits || !buffersHeld.Take(1<<n) {
		return nil
	}
	b, _ := bufferPools[n].Get().(*buffer)
	if b == nil {
		b = &buffer{bytes: make([]byte, 1<<n), bits: n}
	}
	b.bytes = b.bytes[:size]
	return b
}

func (b *buffer) release() {
	buffersHeld.Return(1 << b.bits)
	bufferPools[b.bits].Put(b)
}
