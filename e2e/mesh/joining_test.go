package mesh_test

import (
	"net/http"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

func TestJoiningIsOneLineAndIsRemembered(t *testing.T) {
	t.Parallel()
	first := listening(t, "--public-url", "https://relay.example")
	second, home, key := member(t, first), testkit.StartRelay(t), did.NewKey()
	publish(t, home, key, 1, "from home")
	home.CLI.Fail(t, "mesh join", "mesh", "invite", "--data", home.Data)
	line := first.Run(t, "mesh", "invite")
	home.CLI.Fail(t, "cut short", "mesh", "join", line[:len(line)/2], "--data", home.Data)

	if out := home.Run(t, "mesh", "join", line); !strings.Contains(out, "https://relay.example") {
		t.Errorf("join does not name the gateway: %s", out)
	}
	serves(t, second, key.DID(), "from home")
	if r := testkit.HTTP(t, http.MethodPost, home.URL+"/site", envelope(t, key, 2, "again")); !strings.Contains(r.Body, "https://relay.example/"+key.DID().ZKey()) {
		t.Errorf("the author is given %s", r.Body)
	}
	secondID := second.Info(t).PeerID
	testkit.Eventually(t, "home meets the second relay", func() bool { return knows(t, home, secondID) })
	connected(t, home)

	// The mesh outlives its first node, and an invite passes the gateway on.
	first.Kill()
	home.Stop(t)
	home.Start(t)
	if got := connected(t, home).Info(t).PublicURL; got != "https://relay.example" {
		t.Errorf("after a restart the public URL is %q", got)
	}
	late := testkit.StartRelay(t)
	late.Run(t, "mesh", "join", home.Run(t, "mesh", "invite"))
	serves(t, late, key.DID(), "again")
	if got := late.Info(t).PublicURL; got != "https://relay.example" {
		t.Errorf("the invite passed on %q", got)
	}

	late.Run(t, "mesh", "leave")
	late.Stop(t)
	late.Start(t)
	if i := late.Info(t); len(i.Addrs) > 0 || i.PublicURL != "" || len(peers(t, late)) > 0 {
		t.Errorf("after leaving: %+v", i)
	}
}

func TestAnAuthorOnALocalRelayIsToldWhereTheWorldFindsTheSite(t *testing.T) {
	t.Parallel()
	home, author := testkit.StartRelay(t), testkit.NewUser(t)
	author.Run(t, "init", "--relay", home.URL)
	publish := func() string {
		stdout, stderr, err := author.Try(t, "publish", testkit.WriteFiles(t, t.TempDir(), map[string]string{"index.html": noise(20)}))
		testkit.Must(t, err)
		return stdout + stderr
	}
	const none = "The world has no address"
	if said := publish(); !strings.Contains(said, none) {
		t.Errorf("before joining: %s", said)
	}
	home.Run(t, "mesh", "join", listening(t, "--public-url", "https://relay.example").Run(t, "mesh", "invite"))
	if said := publish(); strings.Contains(said, none) || !strings.Contains(said, "https://relay.example/z6Mk") {
		t.Errorf("after joining: %s", said)
	}
}

func TestRelaysMeetOverQUIC(t *testing.T) {
	t.Parallel()
	a := testkit.StartRelay(t, "--mesh-listen", "/ip4/127.0.0.1/udp/0/quic-v1")
	gateway, key, text := dialer(t, a), did.NewKey(), noise(1<<20)
	publish(t, a, key, 1, text)
	serves(t, gateway, key.DID(), text)
	a.Stop(t)
	gateway.Stop(t)
}

func TestAnInviteThatLeadsNowhereChangesNothing(t *testing.T) {
	t.Parallel()
	gone, home := listening(t, "--public-url", "https://relay.example"), testkit.StartRelay(t)
	line := gone.Run(t, "mesh", "invite")
	gone.CLI.Fail(t, "no peer but this relay", "mesh", "join", line, "--data", gone.Data)
	gone.Kill()
	home.CLI.Fail(t, "connection refused", "mesh", "join", line, "--data", home.Data)
	if out := home.Run(t, "mesh", "peers"); home.Info(t).PublicURL != "" || !strings.Contains(out, "The mesh is off") {
		t.Errorf("after a failed join: %s", out)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	t.Parallel()
	for _, c := range [][]string{
		{"/ip4/0.0.0.0/tcp/4001", "--mesh-listen", "127.0.0.1:4001"},
		{"not a TCP or QUIC address", "--mesh-listen", "/ip4/127.0.0.1/tcp/0/ws"},
		{"not a peer's address", "--peer", "/ip4/127.0.0.1/tcp/4001"},
	} {
		testkit.CLI{}.Fail(t, c[0], "serve", "--data", testkit.ShortDir(t), "--listen", "127.0.0.1:0", c[1], c[2])
	}
}

func TestABlockedPeerIsShutOut(t *testing.T) {
	t.Parallel()
	hub := listening(t)
	a, gateway, key := member(t, hub), member(t, hub), did.NewKey()
	id := a.Info(t).PeerID
	publish(t, a, key, 1, "hello")
	testkit.Eventually(t, "the two meet", func() bool { return knows(t, gateway, id) })
	gateway.CLI.Fail(t, "not a peer ID", "mesh", "block", key.DID().String(), "--data", gateway.Data)
	gateway.Run(t, "mesh", "block", id)
	for range 2 {
		if page(t, gateway, key.DID()).Want(t, http.StatusNotFound); knows(t, gateway, id) {
			t.Fatal("the blocked peer is connected")
		}
		gateway.Stop(t)
		gateway.Start(t)
		connected(t, gateway)
	}
	gateway.Run(t, "mesh", "unblock", id)
	serves(t, gateway, key.DID(), "hello")
}
