package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

// These ports are below those that the kernel gives out by default, which any
// outgoing connection could take before a test listens on them.
const firstPort, portCount = 12_000, 20_000

var (
	// Each test binary starts at a place of its own, and takes ports in turn.
	portOffset = rand.Int64N(portCount)
	portsTaken atomic.Int64
)

// FreeAddr returns a loopback HOST:PORT that was free a moment ago.
func FreeAddr(t testing.TB) string {
	t.Helper()
	var err error
	for range 1000 {
		addr := fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsTaken.Add(1))%portCount)
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			Must(t, l.Close())
			return addr
		}
	}
	t.Fatalf("found no free port: %v", err)
	return ""
}
