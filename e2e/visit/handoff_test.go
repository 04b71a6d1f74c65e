package visit_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

// A verdict is call_site_tool's handoff.
type verdict struct {
	Status  string         `json:"status"`
	To      string         `json:"to"`
	Connect jsontext.Value `json:"connect"`
	Message string         `json:"suggested_message"`
	Warning string         `json:"warning"`
}

// Package visit has the full table. These are its main rows as a client sees them.
func TestHandoffVerdicts(t *testing.T) {
	t.Parallel()
	needChromium(t)
	text := func(raw []byte, err error) string {
		testkit.Must(t, err)
		return string(raw)
	}
	relay := testkit.StartRelay(t)
	owner, rival, guest := newUser(t, relay), newUser(t, relay), newUser(t, relay)
	owner.publishTools(t, `tool("echo", (input) => input);`)
	ownGrant := jsontext.Value(owner.Run(t, "grant", "new", "--json"))
	rivalGrant := jsontext.Value(rival.Run(t, "grant", "new", "--json"))

	// The ordinary origin belongs to shop, and serves whichever card a row gives it.
	shop, guild := did.NewKey(), did.NewKey()
	membership := text(card.SignMembership(guild, card.Membership{AgentDID: shop.DID(), Role: "clerk"}))
	shopCard := func(org string) string {
		return text(card.Sign(shop, time.Now().Unix(), card.Card{Name: "Shop", Org: jsontext.Value(org)}))
	}
	var served atomic.Value
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			t.Errorf("the origin was sent %s %s", r.Method, r.URL)
		case r.URL.Path == card.WellKnownSignedPath:
			_, _ = io.WriteString(w, served.Load().(string))
		default:
			_, _ = io.WriteString(w, toolsPage(`tool("echo", (input) => input);`))
		}
	}))
	defer origin.Close()
	s := startMCP(t, guest.CLI, "--relay", origin.URL)

	offer := func(to string, connect any) arguments {
		return arguments{"muretai": arguments{"v": 1, "action": "dm", "to": to, "connect": connect}}
	}
	signedSite, shopDID := relay.URL+"/"+strings.TrimPrefix(owner.DID, "did:key:"), shop.DID().String()
	good, altered := shopCard(membership), strings.Replace(shopCard(membership), "Shop", "Shoq", 1)
	for _, row := range []struct {
		name, site, card string
		result           arguments
		status, to       string
		says             []string
	}{
		{"its own DID", signedSite, "", offer(owner.DID, ownGrant), "verified", owner.DID, nil},
		{"another DID", signedSite, "", offer(rival.DID, rivalGrant), "redirect", rival.DID, []string{"signed by " + owner.DID, "another identity, " + rival.DID}},
		{"another's grant", signedSite, "", offer(owner.DID, rivalGrant), "invalid", "", []string{"the grant is for " + rival.DID}},
		{"another action", signedSite, "", arguments{"muretai": arguments{"v": 1, "action": "pay", "to": owner.DID}}, "invalid", "", []string{`"pay"`}},
		{"an altered card's URL", signedSite, altered, offer(owner.DID, origin.URL+card.WellKnownSignedPath), "invalid", "", []string{"fails verification"}},
		{"only in text", signedSite, "", arguments{"text": fmt.Sprintf(`{"muretai":{"v":1,"action":"dm","to":%q}}`, owner.DID)}, "", "", nil},
		{"an origin's own DID", origin.URL, good, offer(shopDID, nil), "verified", shopDID, []string{guild.DID().String() + " vouches"}},
		{"another DID on an origin", origin.URL, good, offer(rival.DID, rivalGrant), "refused", "", []string{"another DID"}},
		{"an origin's altered card", origin.URL, altered, offer(shopDID, nil), "refused", "", []string{"fails verification"}},
		{"a forged membership", origin.URL, shopCard(strings.Replace(membership, "clerk", "chief", 1)), offer(shopDID, nil), "verified", shopDID, []string{"Organisation: unverified"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			served.Store(row.card)
			var got struct {
				Handoff verdict `json:"handoff"`
			}
			answer := s.call(t, "call_site_tool", arguments{"site": row.site, "name": "echo", "arguments": row.result})
			wantText(t, answer.into(t, &got), row.says...)
			if h := got.Handoff; h.Status != row.status || h.To != row.to || (h.To == "" && h.Connect != nil) {
				t.Fatalf("got %+v", h)
			}
			if row.status == "refused" && strings.Contains(string(answer.Structured), rival.DID) {
				t.Fatalf("a refused DID is shown: %s", answer.Structured)
			}
		})
	}

	s.call(t, "contact_and_dm", arguments{"to": owner.DID, "message": "Hello", "connect": rivalGrant}).wantError(t, `is for "`+rival.DID)
	for _, list := range []struct {
		of      user
		command []string
	}{{guest, []string{"outbox"}}, {owner, []string{"contact", "pending"}}, {rival, []string{"contact", "pending"}}} {
		var entries []jsontext.Value
		if list.of.JSON(t, &entries, list.command...); len(entries) != 0 {
			t.Errorf("mail was sent: %s has %s", list.command, entries)
		}
	}

	// A grant that is an object passes from one tool to the other as it is.
	s.call(t, "contact_and_dm", arguments{"to": owner.DID, "message": "Hello", "connect": ownGrant}).into(t, &struct{}{})
	wantText(t, owner.Run(t, "contact", "pending", "--json"), guest.DID)
}
