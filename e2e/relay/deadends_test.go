package relay_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
	"relayd/internal/wire/siteaddr"
)

func (r relay) browse(t testing.TB, path string) testkit.Response {
	t.Helper()
	return testkit.Get(t, r.URL+path, "Accept", "text/html")
}

func wantOnPage(t testing.TB, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(page, part) {
			_, body, _ := strings.Cut(page, "<main>")
			t.Errorf("%q is not on the page:\n%s", part, body)
		}
	}
}

func TestAddressesThatAreNearlyRightLeadToTheSite(t *testing.T) {
	t.Parallel()
	r, key := start(t), author.DID().ZKey()
	r.publish(t, author, 1, "page").Want(t, http.StatusOK)
	search := func(text string) string { return "/?q=" + url.QueryEscape(text) }
	for path, want := range map[string]string{
		"/did:key:" + key:                                   "/" + key + "/",
		"/did%3Akey%3A" + key + "/x?y":                      "/" + key + "/x?y",
		"/" + key + ").":                                    "/" + key + "/",
		"/" + key + "/index.html),":                         "/" + key + "/index.html",
		"/a/" + key + ".":                                   "/a/" + key,
		search(" did:key:" + key):                           "/a/" + key,
		search("https://elsewhere.example/" + key + "/a b"): "/" + key + "/a%20b",
		search("@Bakery"):                                   "/@bakery",
	} {
		if got := r.browse(t, path).Want(t, http.StatusFound).Header.Get("Location"); got != want {
			t.Errorf("%s leads to %s, want %s", path, got, want)
		}
	}
	wantOnPage(t, r.browse(t, search(key[:40])).Want(t, http.StatusOK).Body, "a part missing")
}

func TestEveryMissingPageOffersAWayOn(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.post(t, "/site", wiretest.Site(t, author, 1, site.Index, "page", "_redirects", "/old /old 410").Bytes()).Want(t, http.StatusOK)
	r.postCard(t, other).Want(t, http.StatusOK)
	withdrawal, err := site.Sign(sender, 1, site.Content{})
	testkit.Must(t, err)
	r.post(t, "/site", withdrawal).Want(t, http.StatusOK)
	profile := func(key did.Key) string { return `href="/a/` + key.DID().ZKey() + `"` }
	root := func(key did.Key) string { return "/" + key.DID().ZKey() + "/" }

	wantOnPage(t, r.browse(t, root(author)+"gone").Want(t, http.StatusNotFound).Body, "no such page", `href="`+root(author)+`"`)
	wantOnPage(t, r.browse(t, root(author)+"old").Want(t, http.StatusGone).Body, "page has been removed", `href="`+root(author)+`"`)
	onOrigin := testkit.Get(t, r.URL+"/gone", "Accept", "text/html", "Host", siteaddr.Host(author.DID(), siteaddr.Localhost))
	wantOnPage(t, onOrigin.Want(t, http.StatusNotFound).Body, "no such page", `href="/"`, profile(author))
	wantOnPage(t, r.browse(t, root(other)).Want(t, http.StatusNotFound).Body, "no website here yet", profile(other))
	wantOnPage(t, r.browse(t, root(sender)).Want(t, http.StatusGone).Body, "taken down", profile(sender))
	wantOnPage(t, r.browse(t, root(guest)).Want(t, http.StatusNotFound).Body, "Nobody with this address", `href="/"`)
	wantOnPage(t, r.browse(t, "/nowhere").Want(t, http.StatusNotFound).Body, `name="q"`)
	for _, key := range []did.Key{other, sender} {
		r.browse(t, "/a/"+key.DID().ZKey()).Want(t, http.StatusOK)
	}
}

func TestTheFrontPageSearchesWithoutScript(t *testing.T) {
	t.Parallel()
	r := start(t)
	for key, profile := range map[*did.Key]card.Profile{
		&author: {DisplayName: "מאפייה\u200f\u202e", Tags: []string{"bread & butter"}},
		&other:  {DisplayName: "<b>Bikes</b>", Bio: "Repairs"},
	} {
		r.post(t, "/card", wiretest.Card(t, *key, 1, card.Card{Listed: true, Profile: profile}).Bytes()).Want(t, http.StatusOK)
	}
	const tagLink = "/?tag=bread%20%26%20butter"
	wantOnPage(t, r.browse(t, "/").Body, "<bdi>מאפייה\u200f</bdi>", "&lt;b&gt;Bikes", `href="`+tagLink+`"`)
	for path, want := range map[string]did.Key{tagLink: author, "/?q=REPAIR": other} {
		page := r.browse(t, path).Want(t, http.StatusOK).Body
		if wantOnPage(t, page, "/a/"+want.DID().ZKey()); strings.Count(page, `href="/a/`) != 1 {
			t.Errorf("%s lists others too", path)
		}
	}
	wantOnPage(t, r.browse(t, "/?q=nothing").Body, "Nobody who is listed here matches")
}

func TestAProfileShowsTheSkillsThatASearchFinds(t *testing.T) {
	t.Parallel()
	r := start(t)
	skills := []card.Skill{{Name: "<b>Tyres", Description: "new\u202e and used"}}
	r.post(t, "/card", wiretest.Card(t, author, 1, card.Card{Listed: true, Skills: skills}).Bytes()).Want(t, http.StatusOK)
	profile := "/a/" + author.DID().ZKey()
	wantOnPage(t, r.browse(t, "/?q=tyres").Body, profile)
	// This card has no mailbox, so the page also offers a way on.
	wantOnPage(t, r.browse(t, profile).Body, "&lt;b&gt;Tyres</strong>: new and used", "Find someone else")
}
