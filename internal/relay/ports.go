package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// shutdownGrace is how long requests in flight may take to finish.
const shutdownGrace = 10 * time.Second

// listenTCP opens a port, and names the setting that would choose another.
func listenTCP(addr, setting string) (net.Listener, error) {
	port, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is taken by another program; stop it, or choose another port with %s", addr, setting)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("this user may not open %s; run as the packaged service, or choose a port above 1023 with %s", addr, setting)
	case err != nil:
		return nil, fmt.Errorf("%w; choose another address with %s", err, setting)
	}
	return port, nil
}

func addrOf(port net.Listener) netip.AddrPort { return port.Addr().(*net.TCPAddr).AddrPort() }

// A server is an http.Server or an httpd.PageServer.
type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
	Close() error
}

// serveUntil serves until ctx ends, and then shuts down gracefully.
func serveUntil(ctx context.Context, s server, port net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- s.Serve(port) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if s.Shutdown(grace) != nil {
		return s.Close()
	}
	return nil
}
