package httpd

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// A conn is one client's connection, below any TLS. It has a place in a
// [ConnLimit], and can join several writes into one system call.
type conn struct {
	net.Conn
	limit   *ConnLimit
	entry   queueEntry
	closing sync.Once
	joiner
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.noteTraffic()
	}
	return n, err
}

func (c *conn) Close() error {
	c.closing.Do(func() {
		c.limit.open.Add(-1)
		c.limit.remove(c)
	})
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal before it drops an unread body.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

// ownConn returns the conn below TLS and a hand-over. It is nil for a
// connection that did not come from a [Listener].
func ownConn(c net.Conn) *conn {
	for {
		outer, wraps := c.(interface{ NetConn() net.Conn })
		if !wraps {
			own, _ := c.(*conn)
			return own
		}
		c = outer.NetConn()
	}
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, ownConn(c))
}

// connOf returns nil for a request that did not come through a [Listener].
func connOf(r *http.Request) *conn {
	c, _ := r.Context().Value(connKey{}).(*conn)
	return c
}
