package web

import (
	"container/list"
	"net"
	"sync"
)

// A ConnLimit bounds the open connections of one or more listeners. At the
// limit the oldest is closed to admit a new one: refusing newcomers instead
// would let whoever holds the most connections shut everyone else out.
type ConnLimit struct {
	Max int

	mu   sync.Mutex
	open list.List // Of *conn, oldest first.
}

// Open is the number of open connections.
func (l *ConnLimit) Open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open.Len()
}

func (l *ConnLimit) add(c *conn) {
	l.mu.Lock()
	c.place = l.open.PushBack(c)
	oldest, over := l.open.Front().Value.(*conn), l.open.Len() > l.Max
	l.mu.Unlock()
	if over {
		_ = oldest.Close() // Its server sees the error, and ends it.
	}
}

func (l *ConnLimit) remove(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open.Remove(c.place)
}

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
	l.Limit.add(c)
	return c, nil
}
