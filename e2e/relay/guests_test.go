package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

var guest = wiretest.Key("guest")

func (r relay) postGuestCard(t testing.TB, key did.Key, headers ...string) testkit.Response {
	t.Helper()
	return r.post(t, "/card", wiretest.Card(t, key, 1, card.Card{Guest: true, RelayPeer: r.peerID(t)}).Bytes(), headers...)
}

func (r relay) sendFrom(t testing.TB, from, to did.Key) testkit.Response {
	t.Helper()
	return r.post(t, "/send", encode(t, wiretest.Item(from, to.DID(), "letter", 10)))
}

func TestAGuestWritesAndGetsTheAnswer(t *testing.T) {
	t.Parallel()
	r := start(t, "--publish", "allowlist", "--allow", author.DID().String())
	r.postCard(t, author).Want(t, http.StatusOK)
	for _, c := range []card.Card{{Guest: true}, {Guest: true, RelayPeer: "another"}, {RelayPeer: r.peerID(t)}} {
		refusal(t, r.post(t, "/card", wiretest.Card(t, guest, 1, c).Bytes()), http.StatusForbidden, api.NotAllowed)
	}
	long := card.Card{Guest: true, RelayPeer: r.peerID(t), Description: strings.Repeat("a", 4<<10)}
	refusal(t, r.post(t, "/card", wiretest.Card(t, guest, 1, long).Bytes()), http.StatusRequestEntityTooLarge, api.TooLarge)
	r.postGuestCard(t, guest).Want(t, http.StatusOK)
	testkit.Get(t, r.URL+"/card/"+guest.DID().String()).Want(t, http.StatusOK)

	refusal(t, r.sendFrom(t, author, guest), http.StatusNotFound, api.NoMailbox)
	r.sendFrom(t, guest, author).Want(t, http.StatusOK)
	r.Kill()
	r.Start(t)
	r.postGuestCard(t, guest).Want(t, http.StatusOK)
	r.sendFrom(t, author, guest).Want(t, http.StatusOK)
	refusal(t, r.sendFrom(t, other, guest), http.StatusNotFound, api.NoMailbox)
	if got := r.waiting(t, guest); len(got) != 1 {
		t.Fatalf("%q is waiting", got)
	}

	r.Stop(t)
	r.Args = append(r.Args, "--no-guests")
	r.Start(t)
	r.post(t, "/ack", encode(t, api.Ack{DID: guest.DID(), Messages: []api.ItemRef{{From: author.DID(), ID: "letter"}}}),
		bearer(guest, time.Now(), r.URL)...).Want(t, http.StatusOK)
	refusal(t, r.postGuestCard(t, other), http.StatusForbidden, api.NotAllowed)
	refusal(t, r.sendFrom(t, author, guest), http.StatusNotFound, api.NoMailbox)
	refusal(t, testkit.Get(t, r.listenURL(guest, 0), bearer(guest, time.Now(), r.URL)...), http.StatusNotFound, api.NoMailbox)
}

func TestNoLaterCardMakesAGuestHosted(t *testing.T) {
	t.Parallel()
	r := start(t, "--publish", "open")
	r.postGuestCard(t, guest).Want(t, http.StatusOK)
	r.post(t, "/card", wiretest.Card(t, guest, 2, card.Card{Name: "Lifted", Listed: true}).Bytes()).Want(t, http.StatusOK)
	refusal(t, r.publish(t, guest, 1, "page"), http.StatusForbidden, api.NotAllowed)
	manifest, _ := wiretest.Manifest(t, guest, 2, "index.html", "page")
	refusal(t, r.post(t, "/site", manifest.Bytes()), http.StatusForbidden, api.NotAllowed)
	refusal(t, r.sendFrom(t, author, guest), http.StatusNotFound, api.NoMailbox)
	lists, err := mail.SignSenders(guest, 1, mail.Senders{Known: []did.DID{author.DID()}})
	testkit.Must(t, err)
	refusal(t, r.post(t, "/senders", lists), http.StatusForbidden, api.NotAllowed)
	for _, listing := range []string{testkit.Get(t, r.URL+"/directory").Body, testkit.Get(t, r.URL).Body, r.Run(t, "admin", "sites", "--json")} {
		if strings.Contains(listing, guest.DID().ZKey()) {
			t.Errorf("the guest is listed in %.200s", listing)
		}
	}

	r.Run(t, "admin", "remove", guest.DID().String())
	r.publish(t, guest, 1, "page").Want(t, http.StatusOK)
}

func TestAGuestsCardDoesNotDemoteAnAuthor(t *testing.T) {
	t.Parallel()
	r := start(t, "--publish", "open")
	r.publish(t, author, 1, "first").Want(t, http.StatusOK)
	r.postGuestCard(t, author).Want(t, http.StatusOK)
	r.publish(t, author, 2, "second").Want(t, http.StatusOK)
	r.sendFrom(t, other, author).Want(t, http.StatusOK)
}

func TestNewGuestsAreBoundedForEachAddress(t *testing.T) {
	t.Parallel()
	r := start(t, "--rate-limit", "1000", "--trusted-proxies", "127.0.0.1")
	post := func(i int, address string) testkit.Response {
		return r.postGuestCard(t, wiretest.Key(fmt.Sprint(i)), "X-Forwarded-For", address)
	}
	for i := range 30 {
		post(i, "192.0.2.1").Want(t, http.StatusOK)
	}
	refusal(t, post(30, "192.0.2.1"), http.StatusTooManyRequests, api.RateLimited)
	post(0, "192.0.2.1").Want(t, http.StatusOK)
	post(30, "192.0.2.2").Want(t, http.StatusOK)
}

func TestScriptsOfAnyOriginCanUseTheMailRoutes(t *testing.T) {
	t.Parallel()
	r := start(t)
	for path, method := range map[string]string{"/card": "POST", "/card/" + guest.DID().String(): "GET", "/send": "POST", "/listen": "GET", "/ack": "POST"} {
		h := testkit.HTTP(t, http.MethodOptions, r.URL+path, nil, "Origin", "https://elsewhere.example").Want(t, http.StatusNoContent).Header
		if h.Get("Access-Control-Allow-Origin") != "*" || !strings.Contains(h.Get("Access-Control-Allow-Methods"), method) ||
			!strings.Contains(h.Get("Access-Control-Allow-Headers"), "Authorization") || h.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("the preflight of %s has %v", path, h)
		}
		if refused := testkit.HTTP(t, method, r.URL+path, nil); refused.Header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("a script could not read the %d of %s", refused.Status, path)
		}
	}
}
