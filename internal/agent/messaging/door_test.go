package messaging

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/door"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/agent/messaging/program"
	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

var shout = program.Text(func(_ context.Context, m inbox.Received) (string, error) { return strings.ToUpper(m.Text), nil })

func call(t *testing.T, door string, request mail.Frame) mail.Frame {
	t.Helper()
	body := testkit.HTTP(t, http.MethodPost, door, must(request.Marshal())(t)).Want(t, http.StatusOK).Body
	response, malformed := mail.ParseFrame([]byte(body))
	if malformed != nil {
		t.Fatalf("%v: %s", malformed, body)
	}
	return response
}

func TestTheDoorAnswersAtOnce(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	ben.choose(consent.Policy{DM: consent.Gate})
	door := ben.openDoor(shout)
	if sent := ana.write(ben, "hello"); sent.Status != outbox.Delivered || sent.Receipt == nil {
		t.Fatalf("got %+v", sent)
	}
	testkit.Eventually(t, "the reply has its receipt", func() bool {
		turns(ana)
		list := must(ben.Outbox.List())(t)
		return len(list) == 1 && list[0].Status == outbox.Delivered
	})
	ana.wantInbox("HELLO")
	if contacts := must(ben.Contacts.List())(t); len(contacts) != 1 || contacts[0].Standing != consent.Connected {
		t.Errorf("the reply made a contact: %+v", contacts)
	}

	for _, path := range []string{card.WellKnownPath, card.WellKnownLegacyPath} {
		if c := must(card.ParseBare([]byte(testkit.Get(t, door+path).Body)))(t); c.DID != ben.DID() || c.URL != door {
			t.Errorf("%s has %+v", path, c)
		}
	}
	must(card.Verify([]byte(testkit.Get(t, door+card.WellKnownSignedPath).Body)))(t)
}

func TestTheDoorRefuses(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	eve := w.person()
	door := ben.openDoor(nil)
	altered := ana.signed(ben, "pay 5", 0)
	altered.Parts[0].Text = "pay 500"
	for _, c := range []struct {
		want    mail.Code
		request mail.Frame
	}{
		{mail.CodeMethod, mail.Frame{Method: "tasks/get"}},
		{mail.CodeShape, mail.Frame{Error: mail.CodeRate.Err()}},
		{mail.CodeSignature, sendOf(altered)},
		{mail.CodeStale, sendOf(ana.signed(ben, "old", 10*time.Minute))},
		{mail.CodeStale, sendOf(ana.signed(ben, "early", -10*time.Minute))},
		{mail.CodeRecipient, sendOf(ana.signed(eve, "for eve", 0))},
		{mail.CodeTooLong, sendOf(ana.signed(ben, strings.Repeat("a", mail.MaxTextBytes+1), 0))},
		{mail.CodeIntroduction, sendOf(eve.signed(ben, "no grant", 0))},
	} {
		if got := call(t, door, c.request).Error; got == nil || got.Code != c.want {
			t.Errorf("got %v, want %d", got, c.want)
		}
	}
	if body := testkit.HTTP(t, http.MethodPost, door, []byte("{")).Want(t, http.StatusBadRequest).Body; !strings.Contains(body, "-32700") {
		t.Errorf("got %s", body)
	}
	must(ben.Decisions.Block(eve.id))(t)
	testkit.HTTP(t, http.MethodPost, door, must(sendOf(eve.signed(ben, "blocked", 0)).Marshal())(t)).Want(t, http.StatusNoContent)

	m := ana.signed(ben, "once", 0)
	must(mail.VerifyReceipt(call(t, door, sendOf(m)).Result.Metadata.Receipt, m))(t)
	again := call(t, door, sendOf(m)).Error
	if again == nil || again.Code != mail.CodeStale {
		t.Fatalf("a repeat gets %v", again)
	}
	must(mail.VerifyReceipt(again.Data, m))(t)
	ana.slip(ben, sendOf(m))
	turns(ben)
	ben.wantInbox("once")
}

func TestTheDoorDoesNotOvertakeTheMailbox(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	ana.write(ben, "one")
	// The door opens, but nothing fetches the mailbox yet.
	server := httptest.NewServer((&door.Door{Account: ben.Account, Inbox: ben.Inbox, Changes: ben.changes, Log: discard}).Handler())
	defer server.Close()
	testkit.Must(t, ben.SetDoor(server.URL))
	testkit.Must(t, ben.SyncCard(t.Context()))
	ana.wantStatus(ana.write(ben, "two"), "queued")
	turns(ben)
	ana.wantStatus(ana.write(ben, "three"), "delivered")
	ben.wantInbox("one", "two", "three")
}

func TestAShutDoorFallsBackOnTheMailbox(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	testkit.Must(t, ben.SetDoor("http://"+testkit.FreeAddr(t)))
	turns(ben)
	ana.wantStatus(ana.write(ben, "hello"), "queued")
	turns(ben)
	ben.wantInbox("hello")
}

// Another implementation has only a door, knows no redeem, and gives no receipts.
func TestADoorOfAnotherMake(t *testing.T) {
	w := newTown(t)
	ana, key, addr := w.person(), did.NewKey(), testkit.FreeAddr(t)
	grant := must(card.SignGrant(key, card.Grant{GID: "g", URL: "http://" + addr, Uses: 1, Exp: card.Expiry(time.Now().Add(day).Unix())}))(t)
	sent := must(ana.SyncAndSend(t.Context(), compose.Draft{To: key.DID().String(), Content: saying("hello"), Connect: string(grant)}))(t)
	ana.wantStatus(sent, "unsent")

	// By the time that it opens, the first signature is too old for it.
	w.pass(time.Hour)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request, _ := mail.ParseFrame(body)
		response := mail.Frame{ID: request.ID}
		switch m := request.Params.Message; {
		case request.Method != mail.MethodSend:
			response.Error = mail.CodeMethod.Err()
		case ana.Now().Sub(m.Time()) > mail.DoorSkew:
			response.Error = mail.CodeStale.Err()
		default:
			reply, _ := mail.NewMessage(m.Metadata.From, "r1", m.ContextID, "welcome").Signed(key, ana.Now())
			response.Result = &reply
		}
		body, _ = response.Marshal()
		_, _ = w.Write(body)
	})}
	listener := must(net.Listen("tcp", addr))(t)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	turns(ana)
	ana.wantStatus(sent, "delivered")
	ana.wantInbox("welcome")
}
