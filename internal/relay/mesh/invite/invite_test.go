package invite

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

const peerAddr = "/ip4/192.168.1.5/tcp/4001/p2p/12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA"

var sample = Invite{Peers: []string{peerAddr}, Gateway: "https://relay.example"}

// released is sample as version 1 spells it, which must stay readable.
const released = "relayd-mesh-1.eyJwZWVycyI6WyIvaXA0LzE5Mi4xNjguMS41L3RjcC80MDAxL3AycC8xMkQzS29vV0QzZWNraWZXcFJuOXdRcE1HOVI5aFgzc0QxNTh6N0VxSFdtd2VRQUpVNVNBIl0sImdhdGV3YXkiOiJodHRwczovL3JlbGF5LmV4YW1wbGUifUoxDVA"

func TestPastedFormsReadAlike(t *testing.T) {
	for name, text := range map[string]string{
		"as released":    released,
		"as written now": sample.String(),
		"with a BOM":     "\ufeff" + released + "\r\n",
		"wrapped":        released[:40] + "\r\n  " + released[40:90] + "\n" + released[90:],
		"quoted":         "“" + released + "”",
		"in a sentence":  "`" + released + "`.",
		"whole command":  "sudo relayd mesh join " + released,
		"capitalised":    "R" + released[1:],
	} {
		if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if got, err := Parse(" " + peerAddr + "\n"); err != nil || !slices.Equal(got.Peers, sample.Peers) {
		t.Errorf("a bare address: got %+v, %v", got, err)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "not an invite"},
		{"https://relay.example", "not an invite"},
		{"relayd-mesh-1", "cut short"},
		{strings.Replace(released, "-1.", "-2.", 1), "upgrade relayd"},
		{strings.Repeat("x", MaxBytes+1), "at most"},
		{"/ip4/192.168.1.5/tcp/4001", "not a peer's address"},
		{Invite{}.String(), "1 to 32 addresses"},
		{Invite{Peers: slices.Repeat(sample.Peers, MaxPeers+1)}.String(), "1 to 32 addresses"},
		{Invite{Peers: []string{strings.Replace(peerAddr, "tcp", "udp", 1)}}.String(), "not a peer's address"},
		{Invite{Peers: sample.Peers, Gateway: "javascript:alert(1)"}.String(), "gateway"},
		{Invite{Peers: sample.Peers, Gateway: "https://user@relay.example"}.String(), "gateway"},
		{Invite{Peers: sample.Peers, Gateway: "https://relay.example/\u202e"}.String(), "gateway"},
	} {
		if _, err := Parse(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestNoCutOrTypoGivesAnotherInvite(t *testing.T) {
	for i := range released {
		for _, text := range []string{released[:i], released[:i] + "A" + released[i+1:]} {
			if got, err := Parse(text); err == nil && !reflect.DeepEqual(got, sample) {
				t.Fatalf("%q was read as %+v", text, got)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(released, peerAddr, "https://relay.example/")
	f.Add(peerAddr, "/dns/relay.example/udp/4001/quic-v1", "")
	f.Fuzz(func(t *testing.T, line, addr, gateway string) {
		// The second form gets past the checksum.
		for _, text := range []string{line, Invite{Peers: []string{addr}, Gateway: gateway}.String()} {
			first, err := Parse(text)
			if err != nil || len(first.String()) > MaxBytes {
				continue
			}
			if again, err := Parse(first.String()); err != nil || !reflect.DeepEqual(first, again) {
				t.Fatalf("%+v came back as %+v, %v", first, again, err)
			}
		}
	})
}
