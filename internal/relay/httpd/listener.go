package httpd

import (
	"container/list"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// A ConnLimit bounds the memory that clients hold by keeping connections open.
// A connection takes one slot, and one more for each HTTP/2 request and each
// [Weigh]. With no slot left, the connection that has held one longest is
// closed: refusing newcomers instead would let whoever holds the most shut
// everyone else out.
type ConnLimit struct {
	Max int

	open  atomic.Int64
	mu    sync.Mutex
	slots list.List // Of *conn, oldest first.
}

// Open is the number of open connections.
func (l *ConnLimit) Open() int { return int(l.open.Load()) }

func (l *ConnLimit) take(c *conn) *list.Element {
	l.mu.Lock()
	slot := l.slots.PushBack(c)
	var oldest *conn
	if l.slots.Len() > l.Max {
		oldest = l.slots.Remove(l.slots.Front()).(*conn)
	}
	l.mu.Unlock()
	if oldest != nil {
		_ = oldest.Conn.Close() // Its server sees the error, and ends it.
	}
	return slot
}

func (l *ConnLimit) release(slot *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slots.Remove(slot)
}

// Weigh counts r as one more connection, until release is called. It is for a
// request that holds buffers for as long as its client takes.
func Weigh(r *http.Request) (release func()) {
	c, ours := r.Context().Value(connKey{}).(*conn)
	if !ours { // A peer's stream, which the mesh bounds.
		return func() {}
	}
	slot := c.limit.take(c)
	return func() { c.limit.release(slot) }
}

// weighStreams counts each HTTP/2 request, since one connection carries many.
func weighStreams(h http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor > 1 {
			defer Weigh(r)()
		}
		h.ServeHTTP(w, r)
	}
}

// With more than manyConnections open, the kernel's send queue of each new one
// is kept small. That costs system calls, so a quiet relay does without it.
const manyConnections = 128

// A Listener holds its connections to a limit, and lets [Send] join writes.
// TLS goes on top of it.
type Listener struct {
	net.Listener
	Limit *ConnLimit
}

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw, limit: l.Limit}
	if l.Limit.open.Add(1) > manyConnections {
		boundUnsent(raw)
	}
	c.slot = l.Limit.take(c)
	return c, nil
}
