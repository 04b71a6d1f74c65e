// Package pipetest connects clients to a server in memory.
package pipetest

import (
	"crypto/tls"
	"net"
	"net/http/httptest"
	"sync"
)

// Listener is a listener in memory. Each write arrives as one piece, and deadlines
// follow a simulated clock.
type Listener chan net.Conn

// Accept implements net.Listener.
func (p Listener) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// Close implements net.Listener.
func (p Listener) Close() error { close(p); return nil }

// Addr implements net.Listener.
func (p Listener) Addr() net.Addr { return &net.TCPAddr{} }

// Dial returns the client's end of a new connection.
func (p Listener) Dial() net.Conn {
	client, server := net.Pipe()
	p <- server
	return client
}

// Certificates returns one that no client trusts, for a TLS server in a test.
var Certificates = sync.OnceValue(func() []tls.Certificate {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS.Certificates
})
