package httpd

import (
	"container/list"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// A ConnLimit bounds the memory that clients hold by keeping connections open.
// A connection takes one place, and one more for each HTTP/2 request and each
// [Weigh]. With no place left, the connection that has held one longest is
// closed: refusing newcomers instead would let whoever holds the most shut
// everyone else out.
type ConnLimit struct {
	Max int

	open   atomic.Int64
	mu     sync.Mutex
	places list.List // Of *conn, oldest first.
}

// Open is the number of open connections.
func (l *ConnLimit) Open() int { return int(l.open.Load()) }

func (l *ConnLimit) take(c *conn) *list.Element {
	l.mu.Lock()
	place := l.places.PushBack(c)
	var oldest *conn
	if l.places.Len() > l.Max {
		oldest = l.places.Remove(l.places.Front()).(*conn)
	}
	l.mu.Unlock()
	if oldest != nil {
		_ = oldest.Conn.Close() // Its server sees the error, and ends it.
	}
	return place
}

func (l *ConnLimit) leave(place *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.places.Remove(place)
}

// Weigh counts r as one more connection, until leave is called. It is for a
// request that holds buffers for as long as its client takes.
func Weigh(r *http.Request) (leave func()) {
	c, ours := r.Context().Value(connKey{}).(*conn)
	if !ours { // A peer's stream, which the mesh bounds.
		return func() {}
	}
	place := c.limit.take(c)
	return func() { c.limit.leave(place) }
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

// crowd is the number of connections past which a new one may queue only little
// in the kernel. That costs system calls, so a quiet relay does without it.
const crowd = 128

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
	if l.Limit.open.Add(1) > crowd {
		boundUnsent(raw)
	}
	c.place = l.Limit.take(c)
	return c, nil
}
