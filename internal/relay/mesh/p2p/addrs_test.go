package p2p

import (
	"fmt"
	"testing"

	ma "github.com/multiformats/go-multiaddr"
)

func TestADomainNamesEachReachablePortOnce(t *testing.T) {
	addrs := []ma.Multiaddr{
		ma.StringCast("/ip4/192.168.1.2/tcp/4001"), ma.StringCast("/ip6/fd00::2/tcp/4001"),
		ma.StringCast("/ip4/192.168.1.2/udp/4001/quic-v1"), ma.StringCast("/ip4/127.0.0.1/tcp/4002"),
	}
	for domain, want := range map[string]string{
		"relay.example": "[/dns/relay.example/tcp/4001 /dns/relay.example/udp/4001/quic-v1]",
		"":              "[]",
	} {
		if got := fmt.Sprint(underDomain(domain, addrs)); got != want {
			t.Errorf("%q: got %s, want %s", domain, got, want)
		}
	}
}
