package mail_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"relayd/internal/testkit"
)

// echoCommand answers with the text of the message.
const echoCommand = `sed 's/.*"text":"\([^"]*\)".*/you said \1/'`

func TestTwoProgramsDoNotAnswerEachOtherForEver(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	ana, ben := friends(t, relay.URL)
	heard := filepath.Join(t.TempDir(), "heard")
	anas, bens := ana.agent("--exec", "cat >>"+heard+"; echo and you"), ben.agent("--exec", echoCommand)
	ben.Fail(t, "already running", "agent")
	for i, text := range []string{"one", "two"} {
		if sent := ana.dm(ben, text, "--wait", "1m"); sent.Reply != "you said "+text || sent.Status != "delivered" {
			t.Fatalf("got %+v", sent)
		}
		// Both agents must reconnect for the second.
		if i == 0 {
			relay.Kill()
			relay.Start(t)
		}
	}
	// The program is given messages in turn, so it has finished with the first.
	testkit.Eventually(t, "Ana's program has both replies", func() bool {
		text, _ := os.ReadFile(heard)
		return strings.Count(string(text), `"reply_to"`) == 2
	})
	anas.Stop(t)
	bens.Stop(t)
	ana.wantStatuses("delivered delivered")
	ben.wantInbox("one", "two")
	if log := anas.Log() + bens.Log(); strings.Contains(log, "you said") {
		t.Errorf("a message is in the log:\n%s", log)
	}
}

func TestTheDoorNeedsNoRelayAndLeavesTheCardWithItsAgent(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	ana, ben := friends(t, relay.URL)
	door := testkit.FreeAddr(t)
	agent := ben.agent("--door", door, "--exec", echoCommand)
	relay.Stop(t)
	if sent := ana.dm(ben, "knock", "--connect", "http://"+door+"/.well-known/agent-card.sig.json", "--wait", "1m"); sent.Reply != "you said knock" {
		t.Fatalf("got %+v", sent)
	}
	relay.Start(t)
	agent.Stop(t)
	if card := testkit.Get(t, relay.URL+"/card/"+ben.did).Body; strings.Contains(card, door) {
		t.Errorf("the card still has the door: %s", card)
	}
}

func TestACardsPrivateAddressesAreGuarded(t *testing.T) {
	t.Parallel()
	var hits atomic.Int32
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
	defer private.Close()
	near, far := testkit.StartRelay(t), testkit.StartRelay(t)
	ana, ben := newUser(t, near.URL), newUser(t, far.URL)
	ben.agent("--door", "127.0.0.1:0", "--door-url", private.URL)

	ana.Fail(t, "--allow-private", "contact", "dm", ben.did, "hello", "--connect", ben.run("grant", "new"))
	redirect := httptest.NewServer(http.RedirectHandler(private.URL, http.StatusFound))
	defer redirect.Close()
	ana.Fail(t, "--allow-private", "contact", "dm", ben.did, "hello", "--connect", redirect.URL)
	if got := ana.statuses(); got != "unsent" || hits.Load() != 0 {
		t.Fatalf("the outbox is %q, after %d requests to the door", got, hits.Load())
	}
	if got := ana.statuses("--allow-private"); got != "queued" || hits.Load() == 0 {
		t.Fatalf("once allowed, the outbox is %q, after %d requests to the door", got, hits.Load())
	}
}

func TestDeliveryThroughNginxWithItsDefaults(t *testing.T) {
	t.Parallel()
	nginx, addr := testkit.Need(t, "nginx", "/usr/sbin/nginx"), testkit.FreeAddr(t)
	relay := testkit.StartRelay(t, "--public-url", "http://"+addr, "--publish", "open")
	dir := testkit.ShortDir(t)
	testkit.WriteFiles(t, dir, map[string]string{"nginx.conf": fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
		http {
			access_log off;
			client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			server { listen %s; location / { proxy_pass %s; } }
		}`, addr, relay.URL)})
	testkit.Start(t, exec.Command(nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
	testkit.Eventually(t, "nginx answers", func() bool {
		_, err := testkit.TryHTTP(http.MethodGet, "http://"+addr+"/health", nil)
		return err == nil
	})

	ana, ben := newUser(t, "http://"+addr), newUser(t, "http://"+addr)
	ben.run("profile", "set", "--dm-policy", "gate")
	ben.agent("--exec", "wc -c")
	longest := strings.Repeat("\x01", 65536)
	for _, text := range []string{"hello", longest} {
		if sent := ana.dm(ben, text, "--wait", "1m"); sent.Status != "delivered" || sent.Reply == "" {
			t.Fatalf("%.9q is %s, with the reply %q", text, sent.Status, sent.Reply)
		}
	}
	ben.wantInbox("hello", longest)
}
