package httpd

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// A clientContext is the context of a [pageLoop]'s requests. It ends when the
// client leaves. To notice that takes a goroutine that reads the connection,
// which net/http starts for every request. Here it starts only once a request
// calls Done, since one that waits for nothing has nothing to give up.
type clientContext struct {
	context.Context
	cancel context.CancelFunc
	stream net.Conn
	in     *bufio.Reader

	mu        sync.Mutex
	inRequest bool
	// watched is closed when the goroutine has ended. It is nil without one.
	watched chan struct{}
}

func newClientContext(parent context.Context, stream net.Conn, in *bufio.Reader) *clientContext {
	c := &clientContext{stream: stream, in: in}
	c.Context, c.cancel = context.WithCancel(parent)
	return c
}

func (c *clientContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inRequest && c.watched == nil {
		c.watched = make(chan struct{})
		_ = c.stream.SetReadDeadline(time.Time{}) // The read then fails too.
		go c.watch(c.watched)
	}
	return c.Context.Done()
}

func (c *clientContext) watch(watched chan<- struct{}) {
	defer close(watched)
	if _, err := c.in.Peek(c.in.Buffered() + 1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, bufio.ErrBufferFull) {
		c.cancel()
	}
}

// begin leaves the connection's reader to c, until end.
func (c *clientContext) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inRequest = true
}

func (c *clientContext) end() {
	c.mu.Lock()
	watched := c.watched
	c.inRequest, c.watched = false, nil
	c.mu.Unlock()
	if watched != nil {
		_ = c.stream.SetReadDeadline(time.Unix(1, 0)) // A time in the past ends the read.
		<-watched
	}
}
