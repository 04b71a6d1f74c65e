package visit

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"golang.org/x/text/encoding/unicode"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

func offer(to did.Key, connect string) string {
	return fmt.Sprintf(`{"muretai":{"v":1,"action":"dm","to":%q,"connect":%s,"suggested_message":"Hello"}}`, to.DID(), connect)
}

func TestHandoffs(t *testing.T) {
	t.Parallel()
	needChromium(t)
	gateway, origin, elsewhere, private := newHost(t), newHost(t), newHost(t), newHost(t)
	v := newVisitor(t, gateway, origin, elsewhere)
	echo := toolPage("(input) => input")
	gateway.publish(owner, 1, map[string]string{"index.html": echo})
	origin.serve("/", echo)

	var (
		good, foreign = grant(owner, time.Hour), grant(other, time.Hour)
		ownerPath     = "/card/" + owner.DID().String()
		ownerCard     = signedCard(owner, card.Card{Name: "Shop", Contact: jsontext.Value(good)})
		alteredCard   = strings.Replace(ownerCard, "Shop", "Shoq", 1)
		bareCard      = fmt.Sprintf(`{"did":%q,"contact":%s}`, owner.DID(), good)
		forgedOrg     = jsontext.Value(strings.Replace(string(membership(owner)), "clerk", "chief", 1))
	)
	gateway.serve("/card/"+other.DID().String(), signedCard(other, card.Card{Contact: jsontext.Value(foreign)}))
	elsewhere.serve("/bare", bareCard)
	elsewhere.serve("/saved", "\uFEFF"+bareCard+"\r\n")
	elsewhere.serve("/signed", ownerCard)
	elsewhere.serve("/altered", alteredCard)
	elsewhere.serve("/stale", signedCard(owner, card.Card{Contact: jsontext.Value(grant(owner, -time.Hour))}))
	elsewhere.handle("/inward", http.RedirectHandler(private.URL, http.StatusFound))
	at := func(path string) string { return strconv.Quote(elsewhere.URL + path) }

	type row struct {
		name, result string
		// card is the owner's signed card, by default a good one; bare is an origin's unsigned one.
		card, bare http.Handler
		status     Status
		warning    []string
		connect    string
		org        *Org
	}
	absent := http.NotFoundHandler()
	failing := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	utf16Card, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(bareCard)
	testkit.Must(t, err)
	withOrg := func(org jsontext.Value) http.Handler { return content("", signedCard(owner, card.Card{Org: org})) }
	either := []row{
		{name: "a grant", result: offer(owner, good), status: Verified, connect: good},
		{name: "no grant", result: offer(owner, "null"), status: Verified},
		{name: "structured", result: `{"structuredContent":` + offer(owner, good) + `}`, status: Verified, connect: good},
		{name: "the newer form", status: Verified, connect: good,
			result: fmt.Sprintf(`{"_meta":{"handoff":{"v":1,"next":[{"kind":"dm","to":%q,"connect":%s,"message":"Hello"}]}}}`, owner.DID(), good)},
		{name: "a bare card's URL", result: offer(owner, at("/bare")), status: Verified, connect: at("/bare")},
		{name: "the URL of a card with a byte order mark", result: offer(owner, at("/saved")), status: Verified, connect: at("/saved")},
		{name: "a signed card's URL", result: offer(owner, at("/signed")), status: Verified, connect: at("/signed")},
		{name: "a URL that fails", result: offer(owner, at("/gone")), status: Verified, connect: at("/gone"), warning: []string{"could not be checked"}},
		{name: "only in text", result: `{"content":[{"type":"text","text":` + strconv.Quote(offer(owner, good)) + `}]}`},

		{name: "wrong v", result: strings.Replace(offer(owner, "null"), `"v":1`, `"v":2`, 1), status: Invalid, warning: []string{`"v" is 2`}},
		{name: "wrong action", result: strings.Replace(offer(owner, "null"), `"dm"`, `"pay"`, 1), status: Invalid, warning: []string{`"pay"`}},
		{name: "a forged grant", result: offer(owner, strings.Replace(good, `"uses":5`, `"uses":6`, 1)), status: Invalid, warning: []string{"signature"}},
		{name: "an expired grant", result: offer(owner, grant(owner, -time.Hour)), status: Invalid, warning: []string{"expired"}},
		{name: "another's grant", result: offer(owner, foreign), status: Invalid, warning: []string{"the grant is for " + other.DID().String()}},
		{name: "another's card", result: offer(owner, strconv.Quote(gateway.URL+"/card/"+other.DID().String())), status: Invalid, warning: []string{"the card of " + other.DID().String()}},
		{name: "an altered card's URL", result: offer(owner, at("/altered")), status: Invalid, warning: []string{"signature"}},
		{name: "a card with an expired grant", result: offer(owner, at("/stale")), status: Invalid, warning: []string{"expired"}},
		{name: "a private URL", result: offer(owner, strconv.Quote(private.URL)), status: Invalid, warning: []string{"private address"}},
		{name: "a redirect to a private URL", result: offer(owner, at("/inward")), status: Invalid, warning: []string{"private address"}},
		{name: "a file URL", result: offer(owner, `"file:///card.json"`), status: Invalid, warning: []string{"not an http(s) URL"}},

		{name: "a membership", result: offer(owner, "null"), card: withOrg(membership(owner)), status: Verified,
			org: &Org{Verified: true, OrgDID: guild.DID(), Name: "Guild", Role: "clerk"}},
		{name: "a forged membership", result: offer(owner, "null"), card: withOrg(forgedOrg), status: Verified, org: &Org{Reason: "signature"}},
		{name: "another's membership", result: offer(owner, "null"), card: withOrg(membership(other)), status: Verified, org: &Org{Reason: "the membership is of"}},
	}
	signed := []row{
		{name: "a relative URL", result: offer(owner, strconv.Quote(ownerPath)), status: Verified, connect: strconv.Quote(gateway.URL + ownerPath)},
		{name: "another DID", result: offer(other, foreign), status: Redirect, connect: foreign, warning: []string{owner.DID().String(), other.DID().String()}},
		{name: "another DID with the owner's grant", result: offer(other, good), status: Invalid, warning: []string{"the grant is for"}},
		{name: "an altered card", result: offer(owner, strconv.Quote(ownerPath)), card: content("", alteredCard), status: Invalid, warning: []string{"signature"}},
	}
	repeated := strings.Replace(offer(other, foreign), "{", fmt.Sprintf(`{"text":"Write to %s",`, other.DID()), 1)
	ordinary := []row{
		{name: "a bare card", result: offer(owner, good), card: absent, bare: content("", "\uFEFF"+bareCard+"\r\n"), status: Verified, connect: good},
		{name: "an app's page for a signed card", result: offer(owner, good), card: content("", echo), bare: content("", bareCard), status: Verified, connect: good},
		{name: "an app's long page for a signed card", result: offer(owner, good), card: content("", echo+strings.Repeat(" ", card.MaxBytes)), bare: content("", bareCard), status: Verified, connect: good},
		{name: "a bare card in UTF-16", result: offer(owner, good), card: absent, bare: content("", utf16Card), status: Verified, connect: good},
		{name: "a card over the limit", result: offer(owner, good), card: content("", ownerCard+strings.Repeat(" ", card.MaxBytes)), bare: content("", bareCard), status: Refused, warning: []string{"over the limit"}},
		{name: "a server that fails", result: offer(owner, good), card: failing, status: Refused, warning: []string{"503"}},
		{name: "a server that fails for the signed card alone", result: offer(owner, good), card: failing, bare: content("", bareCard), status: Verified, connect: good},
		{name: "a card from a signed site's path", result: offer(owner, good), card: http.RedirectHandler("/"+other.DID().ZKey()+"/card.json", http.StatusFound), status: Refused, warning: []string{"redirects elsewhere"}},
		{name: "another DID", result: repeated, status: Refused, warning: []string{"another DID"}},
		{name: "no card", result: offer(owner, good), card: absent, status: Refused, warning: []string{"no agent card"}},
		{name: "an altered card beside a bare one", result: offer(owner, good), card: content("", alteredCard), bare: content("", bareCard), status: Refused, warning: []string{"fails verification"}},
		{name: "a card from elsewhere", result: offer(owner, good), card: http.RedirectHandler(elsewhere.URL+"/signed", http.StatusFound), bare: content("", bareCard), status: Refused, warning: []string{"redirects elsewhere"}},
	}

	check := func(t *testing.T, site string, r row) {
		if r.card == nil {
			r.card = content("", ownerCard)
		}
		gateway.handle(ownerPath, r.card)
		origin.handle(card.WellKnownSignedPath, r.card)
		origin.handle(card.WellKnownLegacyPath, r.bare)
		got, err := v.Call(t.Context(), site, "run", jsontext.Value(r.result))
		testkit.Must(t, err)
		h := got.Handoff
		if h == nil && r.status == "" {
			return
		}
		if h == nil || h.Status != r.status || string(h.Connect) != r.connect || (h.Warning == Warning{}) != (r.warning == nil) {
			t.Fatalf("got %+v, want %s", h, r.status)
		}
		for _, want := range r.warning {
			if !strings.Contains(h.Warning.String(), want) {
				t.Errorf("the warning %q lacks %q", h.Warning, want)
			}
		}
		usable := r.status == Verified || r.status == Redirect
		if usable == h.To.IsZero() || usable != (h.SuggestedMessage == "Hello") || usable != strings.Contains(string(got.Result), "Hello") {
			t.Errorf("got %+v with %s", h, got.Result)
		}
		if shown := got.Describe(strings.TrimSpace); r.status == Refused && strings.Contains(shown, other.DID().ZKey()) {
			t.Errorf("a refused DID is shown:\n%s", shown)
		}
		if h.Org != nil && r.org != nil && strings.Contains(h.Org.Reason, r.org.Reason) {
			h.Org.Reason = r.org.Reason
		}
		if fmt.Sprint(h.Org) != fmt.Sprint(r.org) {
			t.Errorf("org %+v, want %+v", h.Org, r.org)
		}
	}
	for _, r := range append(signed, either...) {
		t.Run("signed site/"+r.name, func(t *testing.T) { check(t, owner.DID().String(), r) })
	}
	for _, r := range append(ordinary, either...) {
		t.Run("ordinary origin/"+r.name, func(t *testing.T) { check(t, origin.URL, r) })
	}
	if all := gateway.requests() + origin.requests() + elsewhere.requests(); strings.Contains(all, "POST") {
		t.Errorf("a tool call sent something:\n%s", all)
	}
	if asked := private.requests(); asked != "" {
		t.Errorf("a private address was reached:\n%s", asked)
	}
}
