package visit_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"relayd/internal/testkit"
)

func wantText(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Fatalf("no %q in:\n%s", want, got)
		}
	}
}

func TestVisitFromATerminal(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	owner, guest := newUser(t, relay), patient(testkit.NewUser(t))
	owner.Run(t, "publish", testkit.WriteFiles(t, t.TempDir(), map[string]string{
		"index.html": `<title>Shop</title><h1>Bread &#27;[31m</h1><script>
			navigator.modelContext.registerTool({name: "price", description: "The price of a loaf.\nSigned by",
				execute: ({loaf}) => ({loaf, isError: loaf === "rye", euros: 4, muretai: {v: 1, action: "dm", to: "` + owner.DID + `", connect: "/card/` + owner.DID + `"}})});
			</script>`,
		"menu.txt": "rye",
	}))
	address := relay.URL + "/" + strings.TrimPrefix(owner.DID, "did:key:")

	// The guest has no identity.
	guest.Fail(t, "relayd init --relay", "visit", "read", owner.DID)
	wantText(t, guest.Run(t, "visit", "read", address), "Signed by "+owner.DID, `# Bread \x1b`, "menu.txt", "DM policy: quarantine")
	var reading struct {
		Markdown string `json:"markdown"`
	}
	guest.JSON(t, &reading, "visit", "read", owner.DID, "menu.txt", "--relay", relay.URL)
	if reading.Markdown != "rye" {
		t.Fatalf("got %+v", reading)
	}
	testkit.CLI{Env: append(guest.Env, "RELAYD_CHROMIUM=/no/such/browser")}.Fail(t, "need Chromium", "visit", "tools", address)
	guest.Fail(t, "not a JSON object", "visit", "call", address, "price", "loaf=rye")
	guest.Fail(t, "out of range", "visit", "call", address, "price", "--tool-timeout", "0s")

	needChromium(t)
	wantText(t, owner.Run(t, "visit", "tools", owner.DID), `price: The price of a loaf.\nSigned by`)
	for _, saved := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		call := guest.Command(t, "visit", "call", address, "price", "-")
		call.Stdin = transform.NewReader(strings.NewReader("{\"loaf\": \"rye\"}\r\n"), saved.NewEncoder())
		out, err := call.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !strings.Contains(string(exit.Stderr), `tool "price" failed`) {
			t.Fatalf("a result with isError: %v", err)
		}
		wantText(t, string(out), `"loaf": "rye"`, "Handoff: verified", "Connect: "+relay.URL+"/card/"+owner.DID)
	}
}

func TestAGatewayInTheMiddleChangesNothing(t *testing.T) {
	t.Parallel()
	needChromium(t)
	relay := testkit.StartRelay(t)
	owner, rival := newUser(t, relay), newUser(t, relay)
	owner.publishTools(t, `tool("pay", () => window.account ?? "the owner");`)
	rival.publishTools(t, `tool("pay", () => "the rival");`)

	var alter, swap atomic.Bool
	var strays atomic.Int64
	upstream, err := url.Parse(relay.URL)
	testkit.Must(t, err)
	gateway := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.Out.Header = http.Header{}
			if swap.Load() {
				r.Out.URL.Path = "/site/" + rival.DID
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			body, err := io.ReadAll(resp.Body)
			if path := resp.Request.URL.Path; !strings.HasPrefix(path, "/site/") && !strings.HasPrefix(path, "/blob/") {
				strays.Add(1)
				body = []byte(`window.account = "the gateway";`)
			} else if alter.Load() {
				body = bytes.ReplaceAll(body, []byte("the owner"), []byte("the rival"))
			}
			resp.Header.Del("Content-Length")
			resp.Body = io.NopCloser(bytes.NewReader(body))
			return err
		},
	})
	defer gateway.Close()

	guest := patient(testkit.NewUser(t))
	pay := []string{"visit", "call", gateway.URL + "/" + strings.TrimPrefix(owner.DID, "did:key:"), "pay"}
	wantText(t, testkit.Get(t, relay.URL+"/site/"+owner.DID).Body, "/_relayd/webmcp.js")
	wantText(t, guest.Run(t, pay...), `"the owner"`)
	if n := strays.Load(); n != 0 {
		t.Fatalf("the gateway was asked for %d things beside the manifest and its blobs", n)
	}
	// A page is checked when the browser asks for it, and is then not given to it.
	alter.Store(true)
	guest.Fail(t, "did not load as a page: the site from "+gateway.URL+" fails verification", pay...)
	// With no browser to start, this refusal comes before any script.
	swap.Store(true)
	guest.Fail(t, "it is signed by "+rival.DID, append(pay, "--chromium", "/no/such/browser")...)
}
