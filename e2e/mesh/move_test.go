package mesh_test

import (
	"strings"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

func newIdentity(t *testing.T, user testkit.CLI, at *testkit.Relay) did.DID {
	var made struct {
		DID did.DID `json:"did"`
	}
	user.JSON(t, &made, "init", "--relay", at.URL)
	return made.DID
}

func TestEveryGatewayFollowsAMove(t *testing.T) {
	t.Parallel()
	for name, down := range map[string]bool{"old relay up": false, "old relay down": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := listening(t)
			a, b := member(t, c), member(t, c)
			author := testkit.NewUser(t)
			id := newIdentity(t, author, a)
			write := func(text string) {
				author.Run(t, "publish", testkit.WriteFiles(t, t.TempDir(), map[string]string{"index.html": text, "other.txt": "x"}))
			}
			shows := func(text string, gateways ...*testkit.Relay) {
				for _, gateway := range gateways {
					testkit.Eventually(t, "the gateway shows "+text, func() bool { return strings.Contains(page(t, gateway, id).Body, text) })
				}
			}
			write("<h1>before</h1>")
			shows("<h1>before</h1>", c)

			if down {
				a.Kill()
			}
			author.Run(t, "move", b.URL)
			if s := resolve(t, b, id); s.Site == nil || s.Site.As != "hosted" {
				t.Fatalf("the new relay has the site as %+v", s.Site)
			}
			write("<h1>after</h1>")
			if down {
				within(t, 10*time.Second, "the others show the newer site", func() { shows("<h1>after</h1>", b, c) })
				a.Start(t)
			}
			within(t, 10*time.Second, "every gateway has the newer site and card", func() {
				shows("<h1>after</h1>", a, b, c)
				for _, gateway := range []*testkit.Relay{a, b, c} {
					testkit.Eventually(t, "the card names the new relay", func() bool {
						v, err := card.Verify([]byte(testkit.Get(t, gateway.URL+"/card/"+id.String()).Body))
						return err == nil && v.Card().RelayPeer == b.Info(t).PeerID
					})
				}
			})
		})
	}
}
