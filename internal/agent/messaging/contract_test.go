package messaging

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/door"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/agent/messaging/program"
	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
)

// serveDoor answers at a door whose URL has a path, with no relay involved.
func (p person) serveDoor(mount string) (origin string) {
	d := &door.Door{Account: p.Account, Inbox: p.Inbox, Changes: p.changes, URL: "https://door.example" + mount, Log: discard}
	server := httptest.NewServer(d.Handler())
	p.t.Cleanup(server.Close)
	testkit.Must(p.t, p.SetDoor(server.URL+mount))
	return server.URL
}

func TestTheDoorKeepsTheNetworksContract(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	origin := ben.serveDoor("/support")
	for _, base := range []string{origin, origin + "/support"} {
		for path, want := range map[string]string{
			"": "POST, OPTIONS", "/": "POST, OPTIONS",
			card.WellKnownPath: "GET, HEAD, OPTIONS", card.WellKnownLegacyPath: "GET, HEAD, OPTIONS", card.WellKnownSignedPath: "GET, HEAD, OPTIONS",
		} {
			h := testkit.HTTP(t, http.MethodOptions, base+path, nil).Want(t, http.StatusNoContent).Header
			if h.Get("Allow") != want || h.Get("Access-Control-Allow-Methods") != want || h.Get("Access-Control-Allow-Origin") != "*" || h["Access-Control-Allow-Credentials"] != nil {
				t.Errorf("%s: %v", base+path, h)
			}
		}
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodOptions} {
			if r := testkit.HTTP(t, method, base+"/elsewhere", nil).Want(t, http.StatusNotFound); r.Header["Allow"] != nil || strings.Contains(r.Body, "jsonrpc") {
				t.Errorf("%s of another path: %+v", method, r)
			}
		}
	}
	testkit.HTTP(t, http.MethodPost, origin, []byte("{not json")).Want(t, http.StatusBadRequest)
	good := string(must(sendOf(ana.signed(ben, "hello", 0)).Marshal())(t))
	for body, want := range map[string]string{
		strings.Replace(good, ben.id, "did:key:z6MkNoSuchKey", 1):                                                       "-32003",
		regexp.MustCompile(`"sig":"[^"]*"`).ReplaceAllString(good, `"sig":null`):                                        "-32001",
		regexp.MustCompile(`,"sig":"[^"]*"`).ReplaceAllString(good, ``):                                                 "-32001",
		`{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"message":{"parts":[{"kind":"text","text":"hi"}]}}}`: "only signed messages",
	} {
		if got := testkit.HTTP(t, http.MethodPost, origin, []byte(body)).Want(t, http.StatusOK).Body; !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	ben.wantInbox()

	for range 3 {
		w.pass(55 * time.Minute)
		v := must(card.Verify([]byte(testkit.Get(t, origin+card.WellKnownSignedPath).Body)))(t)
		if age := ben.Now().Sub(time.Unix(int64(v.Version().TS), 0)); age > time.Hour || !v.Card().AgentEntry.OpenDoor {
			t.Errorf("the card is %s old: %s", age, v.Bytes())
		}
	}
}

func TestAPlainURLLeadsToItsCard(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	origin := ben.serveDoor("/support")
	for _, d := range []compose.Draft{{To: origin + "/support"}, {To: origin}, {To: origin + "/a/page.html"}, {To: ben.id, Connect: origin + "/"}} {
		d.Text = "hello"
		wantEqual(t, must(ana.Send(t.Context(), d))(t).Status, outbox.Held)
	}
	_, err := ana.Send(t.Context(), compose.Draft{To: w.relay.URL + "/health", Content: saying("hello")})
	testkit.Refused(t, err, "has no agent card")
	ana.guard()
	_, err = ana.Send(t.Context(), compose.Draft{To: origin, Content: saying("not typed by the owner")})
	testkit.Refused(t, err, "--allow-private")
}

func TestWalkInsAreMarkedBoundedAndMakeNoContact(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	ben.choose(consent.Policy{Connect: consent.Closed})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	url := "http://" + listener.Addr().String()
	ben.run(Agent{Door: listener, DoorURL: url, WalkIns: true, Program: program.Text(func(_ context.Context, m inbox.Received) (string, error) {
		return fmt.Sprintf("%s: %t %t", m.Text, m.Unsigned, m.From.IsZero()), nil
	})})
	walkIn := func(parts string) string {
		body := `{"jsonrpc":"2.0","id":7,"method":"SendMessage","params":{"message":{"messageId":"1","contextId":"c","parts":` + parts + `}}}`
		return testkit.HTTP(t, http.MethodPost, url, []byte(body)).Want(t, http.StatusOK).Body
	}
	for parts, want := range map[string]string{`[{"text":"hi"}]`: `"contextId":"c","role":"ROLE_AGENT","parts":[{"text":"hi: true true"}]`, `[{"raw":"aGk="}]`: "-32005", `[]`: "-32602"} {
		if got := walkIn(parts); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", parts, got, want)
		}
	}
	forged := ana.signed(ben, "pay 5", 0)
	forged.Parts[0].Text = "pay 500"
	wantEqual(t, call(t, url, sendOf(forged)).Error.Code, mail.CodeSignature)
	ben.wantInbox("hi")
	wantEqual(t, len(must(ben.Contacts.List())(t))+len(must(ben.Inbox.Pending())(t))+len(must(ben.Outbox.List())(t)), 0)
	testkit.Eventually(t, "walk-ins are limited", func() bool { return strings.Contains(walkIn(`[{"text":"hi"}]`), "too many unsigned") })
}

func TestOnlyTheLatestWalkInsAreKept(t *testing.T) {
	ben := newTown(t).person()
	testkit.Must(t, ben.Update(func(tx *home.Tx) error {
		for i := range 1002 {
			ben.Inbox.ReceiveWalkIn(tx, mail.NewMessage(ben.DID(), fmt.Sprint(i), nil, fmt.Sprint(i)))
		}
		return nil
	}))
	texts := ben.texts()
	wantEqual(t, fmt.Sprintf("%d from %s", len(texts), texts[0]), "1000 from 2")
}

func TestAReplyToACallerWithNoAddressIsInTheConversation(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	ben.choose(consent.Policy{Connect: consent.Open, DM: consent.Gate})
	url := ben.openDoor(shout)
	for range consent.DefaultUnanswered + 1 {
		wantEqual(t, call(t, url, sendOf(ana.signed(ben, "hi", 0))).Result.Text(), "HI")
	}
	wantEqual(t, strings.Count(ben.thread(ana, ""), "received:hi sent:HI"), consent.DefaultUnanswered+1)
}
