package httpd

import (
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsent is how much the kernel queues for a client beyond what is in flight.
const maxUnsent = 32 << 10

// boundUnsent stops the kernel from taking megabytes for each client that does
// not read. That memory is not the process's, but a Pi has no more of it.
func boundUnsent(c net.Conn) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		// A failure means that the client has left.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	}
}
