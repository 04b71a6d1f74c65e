package compat_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"relayd/internal/testkit"
)

// Each version takes a turn as the relay with the open port, which invites the
// other and carries its traffic.
func TestBothVersionsWorkInOneMesh(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	for _, pair := range [][2]version{{released, current}, {current, released}} {
		t.Run(pair[0].name+" invites "+pair[1].name, func(t *testing.T) {
			t.Parallel()
			relays := []*testkit.Relay{pair[0].cli.StartRelay(t, meshListen(t)...), pair[1].cli.StartRelay(t)}
			relays[1].Run(t, "mesh", "join", relays[0].Run(t, "mesh", "invite"))
			var users []*user
			for i, relay := range relays {
				for _, agent := range pair {
					users = append(users, agent.newUser(t, relay, fmt.Sprintf("a %s agent on a %s relay", agent.name, pair[i].name)))
				}
			}
			everyoneReadsEverySite(t, relays, users)
			everyoneWritesToEveryone(t, users)
			changesReachEveryRelay(t, relays, users)
		})
	}
}

func everyoneReadsEverySite(t *testing.T, relays []*testkit.Relay, users []*user) {
	for _, author := range users {
		author.publish("By " + author.name)
	}
	for _, author := range users {
		for _, relay := range relays {
			author.awaitSite(relay, "By "+author.name)
			author.awaitCard(relay, author.name)
		}
		for _, reader := range users {
			reading := report[struct {
				DID      string `json:"did"`
				Markdown string `json:"markdown"`
				Agent    struct {
					Name string `json:"name"`
				} `json:"agent"`
			}](reader, "visit", "read", author.did)
			if reading.DID != author.did || !strings.HasPrefix(reading.Markdown, "By "+author.name) || reading.Agent.Name != author.name {
				t.Errorf("%s reads the site of %s as %+v", reader.name, author.name, reading)
			}
			wantText(t, reader.run("fetch", author.did), "Verified", "café/photo.png")
		}
	}
}

// The first of each pair writes as a stranger, with the grant in the card, and is approved.
func everyoneWritesToEveryone(t *testing.T, users []*user) {
	for i, first := range users {
		for _, second := range users[i+1:] {
			first.run("contact", "dm", second.did, "From "+first.name)
			wantText(t, second.run("contact", "pending"), first.did)
			second.run("contact", "approve", first.did)
			second.run("contact", "dm", first.did, "From "+second.name)
		}
	}
	for _, u := range users {
		var want []string
		for _, other := range users {
			if other != u {
				want = append(want, "From "+other.name)
			}
		}
		if got := u.inbox(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("the inbox of %s has %q", u.name, got)
		}
	}
	for _, u := range users {
		testkit.Eventually(t, u.name+" has every receipt", func() bool { return u.allDelivered(len(users) - 1) })
	}
}

func changesReachEveryRelay(t *testing.T, relays []*testkit.Relay, users []*user) {
	for _, u := range users {
		u.publish("The second version")
		u.run("profile", "set", "--bio", "A new bio")
	}
	for _, u := range users {
		for _, relay := range relays {
			u.awaitSite(relay, "The second version")
			u.awaitCard(relay, "A new bio")
		}
		u.run("unpublish")
	}
	for _, u := range users {
		for _, relay := range relays {
			testkit.Eventually(t, "the site of "+u.name+" is withdrawn", func() bool { return testkit.Get(t, u.siteAt(relay)).Status == http.StatusGone })
		}
	}
}

func TestEachVersionAnswersTheOtherAtItsDoor(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	for _, pair := range [][2]version{{released, current}, {current, released}} {
		relay := testkit.StartRelay(t)
		shop, customer, door := pair[0].newUser(t, relay, "Shop"), pair[1].newUser(t, relay, "Customer"), testkit.FreeAddr(t)
		shop.run("contact", "approve", customer.did)
		testkit.Start(t, shop.Command(t, "agent", "--door", door, "--exec", "echo Rye is in")).WaitFor(t, "agent is running")
		shop.awaitCard(relay, door)
		customer.run("contact", "dm", shop.did, "Hello", "--allow-private")
		relay.Stop(t) // Now only the door is left.
		if sent := report[message](customer, "contact", "dm", shop.did, "Any rye?", "--allow-private"); sent.Status != "delivered" || sent.Reply != "Rye is in" {
			t.Errorf("a %s agent at a %s door: %+v", pair[1].name, pair[0].name, sent)
		}
	}
}
