package httpd

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// heldBytes is the most that a connection holds back: net/http's 4 KiB and a
// short rest, with room for TLS framing.
const heldBytes = 9 << 10

var heldBuffers = sync.Pool{New: func() any { return new([heldBytes]byte) }}

// A conn can hold a short write back and send it with the next. net/http
// flushes a response after 4 KiB, which would cost most pages a second system
// call and a second packet.
type conn struct {
	net.Conn
	limit   *ConnLimit
	entry   queueEntry
	closing sync.Once

	mu      sync.Mutex // TLS can write an alert from another goroutine.
	holding bool
	held    []byte
	pair    [2][]byte
	vector  net.Buffers
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.noteTraffic()
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	c.noteTraffic()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holding && len(c.held)+len(p) <= heldBytes {
		if c.held == nil {
			c.held = heldBuffers.Get().(*[heldBytes]byte)[:0]
		}
		c.held = append(c.held, p...)
		return len(p), nil
	}
	if c.held == nil {
		return c.Conn.Write(p)
	}
	if err := c.writeHeld(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// writeHeld sends what is held, and then p, in one writev.
func (c *conn) writeHeld(p []byte) error {
	c.pair = [2][]byte{c.held, p}
	c.vector = c.pair[:]
	_, err := c.vector.WriteTo(c.Conn)
	heldBuffers.Put((*[heldBytes]byte)(c.held[:heldBytes]))
	c.held, c.pair = nil, [2][]byte{}
	return err
}

func (c *conn) hold(on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holding = on; !on && c.held != nil && c.writeHeld(nil) != nil {
		_ = c.Conn.Close() // Its writer was told that those bytes were sent.
	}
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

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	return context.WithValue(ctx, connKey{}, c)
}

// Send writes the header and a whole body, in one system call where it can.
// Content-Length must be set.
func Send(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	w.WriteHeader(status)
	c, ours := r.Context().Value(connKey{}).(*conn)
	flusher, flushes := w.(http.Flusher)
	if !ours || !flushes || r.ProtoMajor != 1 { // HTTP/2 streams share a connection.
		_, _ = w.Write(body) // The client has left.
		return
	}
	c.hold(true)
	defer c.hold(false)
	_, _ = w.Write(body)
	flusher.Flush()
}
