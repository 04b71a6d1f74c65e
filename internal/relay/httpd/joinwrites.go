package httpd

import (
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A system call and a packet cost more than the rest of a small answer. Yet
// net/http writes after each 4 KiB, TLS writes each record, and HTTP/2 writes
// three times for one page. So a conn can hold writes back and send them
// together. While heldBudget is spent, they go out one by one.
const heldBytes = 32 << 10

var (
	heldBudget  = NewBudget(4 << 20)
	heldBuffers = sync.Pool{New: func() any { return new([heldBytes]byte) }}
)

// A joiner is the state of a conn's writing.
type joiner struct {
	// automatic holds every write back, until the goroutines that are ready have run.
	automatic atomic.Bool

	mu sync.Mutex // TLS can write an alert from another goroutine.
	// holding holds writes back until flush.
	holding  bool
	flushDue bool
	held     []byte
	pair     [2][]byte
	vector   net.Buffers
}

func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	automatic := c.automatic.Load()
	if (!c.holding && !automatic) || !c.makeRoom(len(p)) {
		if err := c.writeHeld(p); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	if c.held = append(c.held, p...); automatic && !c.flushDue {
		c.flushDue = true
		go func() {
			runtime.Gosched()
			_ = c.flush() // It closes the connection, which the next write finds.
		}()
	}
	return len(p), nil
}

func (c *conn) makeRoom(size int) bool {
	if c.held == nil && size <= heldBytes && heldBudget.Take(heldBytes) {
		c.held = heldBuffers.Get().(*[heldBytes]byte)[:0]
	}
	return len(c.held)+size <= cap(c.held)
}

// writeHeld sends what is held, and then p. The caller has locked c.mu.
func (c *conn) writeHeld(p []byte) error {
	err := c.writeVector(c.held, p)
	if c.held != nil {
		heldBuffers.Put((*[heldBytes]byte)(c.held[:heldBytes]))
		heldBudget.Return(heldBytes)
		c.held = nil
	}
	return err
}

// writeBoth sends a and b in one writev, on a connection that holds nothing back.
func (c *conn) writeBoth(a, b []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeVector(a, b)
}

func (c *conn) writeVector(a, b []byte) error {
	c.vector = c.pair[:0]
	for _, p := range [...][]byte{a, b} {
		if len(p) > 0 {
			c.vector = append(c.vector, p)
		}
	}
	if len(c.vector) == 0 {
		return nil
	}
	c.noteTraffic()
	_, err := c.vector.WriteTo(c.Conn)
	c.pair = [2][]byte{}
	return err
}

// hold holds writes back until flush, as far as they fit.
func (c *conn) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = true
}

func (c *conn) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding, c.flushDue = false, false
	err := c.writeHeld(nil)
	if err != nil {
		_ = c.Conn.Close() // Its writer was told that those bytes were sent.
	}
	return err
}

// SetWriteDeadline ends automatic joining. HTTP/2 sets no such deadline, and TLS
// sets one when it begins to close: its last record must not be held back, nor
// wait for a client that has stopped reading.
func (c *conn) SetWriteDeadline(t time.Time) error {
	if !t.IsZero() && c.automatic.Swap(false) {
		t = time.Now().Add(closingGrace)
	}
	return c.Conn.SetWriteDeadline(t)
}

const closingGrace = 100 * time.Millisecond

// Send writes the header and a whole body, in one system call where it can.
// Content-Length must be set.
func Send(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	w.WriteHeader(status)
	// Over HTTP/2 and in a page loop, writes are joined already.
	if flusher, buffers := w.(http.Flusher); buffers && r.ProtoMajor == 1 {
		if c := connOf(r); c != nil {
			c.hold()
			defer func() {
				flusher.Flush()
				_ = c.flush() // The client has left.
			}()
		}
	}
	_, _ = w.Write(body) // The client has left.
}
