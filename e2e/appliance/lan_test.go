//go:build linux

package appliance_test

import (
	"encoding/binary"
	"net"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"relayd/internal/testkit"
)

// The guest's network is one cable to the test, with no route to anywhere else.
const (
	lanDevice, routerIP, guestIP = "lan", "192.168.77.1", "192.168.77.2"
	guestURL                     = "http://" + guestIP
)

// startLAN makes that network, with a DHCP server that names the test as the NTP server.
func startLAN(t *testing.T) {
	links, err := net.Interfaces()
	testkit.Must(t, err)
	if slices.ContainsFunc(links, func(l net.Interface) bool { return l.Flags&net.FlagUp != 0 }) {
		t.Fatal("this is not a new network namespace")
	}
	run(t, "ip", "link", "set", "lo", "up")
	run(t, "ip", "tuntap", "add", lanDevice, "mode", "tap")
	run(t, "ip", "address", "add", routerIP+"/24", "dev", lanDevice)
	run(t, "ip", "link", "set", lanDevice, "up")
	testkit.Start(t, dyingWithTest(exec.Command("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping",
		"--dhcp-authoritative", "--dhcp-range="+guestIP+","+guestIP, "--dhcp-option=option:router", "--dhcp-option=option:ntp-server,"+routerIP)))
}

// serveTime answers NTP requests (RFC 4330, section 5) until the test ends.
func serveTime(t *testing.T) {
	socket, err := net.ListenPacket("udp", routerIP+":123")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		const secondsFrom1900To1970, version4Server, stratum = 2_208_988_800, 4<<3 | 4, 1
		for request := make([]byte, 48); ; {
			_, client, err := socket.ReadFrom(request)
			if err != nil {
				return
			}
			now := time.Now()
			stamp := binary.BigEndian.AppendUint64(nil, uint64(now.Unix()+secondsFrom1900To1970)<<32|uint64(now.Nanosecond())<<32/1e9)
			// After the header come the reference, originate, receive and transmit times.
			_, _ = socket.WriteTo(slices.Concat([]byte{version4Server, stratum}, make([]byte, 14), stamp, request[40:], stamp, stamp), client)
		}
	}()
}

// answersToName asks the guest itself for an mDNS name (RFC 6762, section 5.5).
func answersToName(name string) bool {
	reply, err := dns.Exchange(new(dns.Msg).SetQuestion(name+".", dns.TypeA), guestIP+":5353")
	return err == nil && slices.ContainsFunc(reply.Answer, func(record dns.RR) bool {
		address, ok := record.(*dns.A)
		return ok && address.A.String() == guestIP
	})
}
