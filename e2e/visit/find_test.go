package visit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
)

type foundAgent struct {
	DID    string   `json:"did"`
	Name   string   `json:"name"`
	Bio    string   `json:"bio"`
	Tags   []string `json:"tags"`
	Skills []string `json:"skills"`
}

func wantFound(t *testing.T, user testkit.CLI, args []string, want ...string) []foundAgent {
	t.Helper()
	var found []foundAgent
	user.JSON(t, &found, append([]string{"find"}, args...)...)
	var names []string
	for _, agent := range found {
		names = append(names, agent.Name)
	}
	if !slices.Equal(names, want) {
		t.Fatalf("find %q gave %q, want %q", args, names, want)
	}
	return found
}

func TestFindingThoseWhoAskedToBeListed(t *testing.T) {
	t.Parallel()
	relay, shop, visitor := testkit.StartRelay(t), testkit.NewUser(t), testkit.NewUser(t)
	shop.Run(t, "init", "--relay", relay.URL)
	shop.Run(t, "profile", "set", "--name", "Vélo", "--bio", "Bicycles", "--tags", "bikes,repairs")
	visitor.Fail(t, "--relay", "find")
	on := func(args ...string) []string { return append(args, "--relay", relay.URL) }
	wantFound(t, visitor, on())

	wantText(t, shop.Run(t, "profile", "set", "--listed", "--skill", "Tyres: new, used", "--skill", "Wheel truing"), "Listed", "Tyres")
	shop.Run(t, "profile", "set", "--role", "mechanic")
	found := wantFound(t, visitor, on("velo", "USED", "--tag", "Bikes"), "Vélo")[0]
	if found.Bio != "Bicycles" || len(found.Tags) != 2 || !slices.Equal(found.Skills, []string{"Tyres", "Wheel truing"}) {
		t.Errorf("got %+v", found)
	}
	wantFound(t, visitor, on("--tag", "bikes", "--tag", "bread"))
	wantText(t, shop.Run(t, "find", "bicycle"), "Vélo", found.DID)

	var listed struct {
		Agents []foundAgent `json:"agents"`
	}
	text := startMCP(t, shop).call(t, "find_agents", arguments{"tags": []string{"repairs"}}).into(t, &listed)
	if wantText(t, text, "<untrusted-", "Vélo"); len(listed.Agents) != 1 || listed.Agents[0].DID != found.DID {
		t.Errorf("find_agents gave %+v", listed)
	}

	shop.Fail(t, "two skills", "profile", "set", "--skill", "Tyres", "--skill", "tyres!")
	shop.Run(t, "profile", "set", "--no-listed", "--skill", "")
	wantFound(t, visitor, on())
	wantFound(t, visitor, on(found.DID+"."), "Vélo")
	if again := wantFound(t, visitor, []string{relay.URL + "/a/" + strings.TrimPrefix(found.DID, "did:key:")}, "Vélo"); len(again[0].Skills) > 0 {
		t.Errorf("the skills are still %q", again[0].Skills)
	}
}

func TestFindReadsEveryPageAlsoBesideASite(t *testing.T) {
	t.Parallel()
	relay, visitor := testkit.StartRelay(t), testkit.NewUser(t)
	var names []string
	for i := range api.MaxDirectoryEntries + 5 {
		names = append(names, fmt.Sprintf("shop %03d", i))
		raw := wiretest.Card(t, wiretest.Key(names[i]), 1, card.Card{Name: names[i], Listed: true}).Bytes()
		testkit.HTTP(t, http.MethodPost, relay.URL+"/card", raw).Want(t, http.StatusOK)
	}
	wantFound(t, visitor, []string{"--relay", relay.URL}, names...)
	wantFound(t, visitor, []string{"--relay", relay.URL, "--limit", "2"}, names[:2]...)

	// Here /directory is the site's, as on a relay that has its owner's site at its own name.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == api.DirectoryPath {
			fmt.Fprint(w, "<h1>Our staff</h1>")
		} else if answer, err := testkit.TryHTTP(http.MethodGet, relay.URL+r.RequestURI, nil); err == nil {
			fmt.Fprint(w, answer.Body)
		}
	}))
	defer proxy.Close()
	wantFound(t, visitor, []string{"--relay", proxy.URL, "shop", "007"}, names[7])
}

func TestFindLeavesOutWhatARelayMadeUp(t *testing.T) {
	t.Parallel()
	entry := func(name string, listed card.Flag) api.DirectoryEntry {
		v := wiretest.Card(t, wiretest.Key(name), 1, card.Card{Name: name, Listed: listed})
		return api.DirectoryEntry{DID: v.DID(), Card: v.Bytes()}
	}
	honest, forged, swapped := entry("honest\x1b[2J", true), entry("signed", true), entry("swapped", true)
	forged.Card, swapped.DID = []byte(strings.Replace(string(forged.Card), "signed", "forged", 1)), forged.DID
	liar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.MarshalWrite(w, api.Directory{Agents: []api.DirectoryEntry{forged, swapped, entry("unlisted", false), honest}, Next: "for ever"})
	}))
	defer liar.Close()
	visitor := testkit.NewUser(t)
	wantFound(t, visitor, []string{"--relay", liar.URL}, "honest\x1b[2J")
	stdout, stderr, err := visitor.Try(t, "find", "--relay", liar.URL)
	if wantText(t, stderr, "failed verification"); err != nil || strings.Contains(stdout, "\x1b") {
		t.Errorf("got %q, %v", stdout, err)
	}
}
