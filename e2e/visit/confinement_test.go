//go:build linux

package visit_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"relayd/internal/testkit"
)

// withTemp gives a user a temporary folder, by which its Chromium is known.
func withTemp(t *testing.T, cli testkit.CLI) (testkit.CLI, string) {
	dir := testkit.ShortDir(t)
	return testkit.CLI{Env: append([]string{"TMPDIR=" + dir, "HOME=" + dir}, cli.Env...)}, dir
}

// traces lists the files in dir, and the processes whose command line names it.
func traces(dir string) (found []string) {
	found, _ = filepath.Glob(filepath.Join(dir, "*"))
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(dir+"/")) {
			found = append(found, fmt.Sprintf("%.80q", line))
		}
	}
	return found
}

func wantNoTrace(t *testing.T, dir string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log("left:", traces(dir))
		}
	}()
	testkit.Eventually(t, "nothing is left", func() bool { return len(traces(dir)) == 0 })
}

func TestFaultyToolsAndWhatTheyLeaveBehind(t *testing.T) {
	t.Parallel()
	needChromium(t)
	relay := testkit.StartRelay(t)
	owner := newUser(t, relay)
	owner.publishTools(t, `let n = 0; tool("count", () => ++n); tool("loop", () => { for (;;); });
		tool("throw", () => { throw new Error("out of rye"); }); tool("huge", () => "x".repeat(100e6));
		tool("refuse", () => ({isError: true, content: [{type: "text", text: "sold out"}]}));`)
	call := func(name string) arguments { return arguments{"site": owner.DID, "name": name} }

	t.Run("a loop is stopped, and the client leaves", func(t *testing.T) {
		cli, dir := withTemp(t, owner.CLI)
		s := startMCP(t, cli, "--tool-timeout", "500ms")
		// On a busy machine any call may pass so short a limit, so only that is tried again.
		late := func(a answer) bool { return a.IsError && strings.Contains(a.Content[0].Text, "stopped after") }
		for _, c := range []struct{ tool, want string }{
			{"loop", `"loop" did not answer within the time limit (--tool-timeout): stopped after 500ms`}, {"count", "\n1\n"},
		} {
			testkit.Eventually(t, c.tool+" gives "+c.want, func() bool {
				a := s.call(t, "call_site_tool", call(c.tool))
				got := a.Content[0].Text
				if !strings.Contains(got, c.want) && !late(a) {
					t.Fatal(got)
				}
				return strings.Contains(got, c.want)
			})
		}
		if running := traces(dir); len(running) < 3 {
			t.Fatalf("Chromium is not seen while it runs: %q", running)
		}
		testkit.Must(t, s.Close())
		wantNoTrace(t, dir)
	})

	endInACall := func(t *testing.T, s session, signal syscall.Signal) {
		go func() {
			_, _ = s.CallTool(t.Context(), &mcp.CallToolParams{Name: "call_site_tool", Arguments: call("loop")})
		}()
		s.call(t, "read_site", arguments{"site": owner.DID})
		testkit.Must(t, s.cmd.Process.Signal(signal))
	}

	t.Run("other faults keep the page, and SIGTERM comes in a call", func(t *testing.T) {
		cli, dir := withTemp(t, owner.CLI)
		s := startMCP(t, cli, "--tool-timeout", "1h")
		for i, c := range []struct{ tool, want string }{
			{"throw", "out of rye"}, {"throw", "untrusted"}, {"huge", "returned 95 MiB, and the limit is 256 KiB"}, {"refuse", "sold out"},
		} {
			s.call(t, "call_site_tool", call(c.tool)).wantError(t, c.want)
			if got := s.run(t, owner.DID, "count", nil); got != fmt.Sprint(i+1) {
				t.Fatalf("after %s, the count is %s", c.tool, got)
			}
		}
		endInACall(t, s, syscall.SIGTERM)
		wantNoTrace(t, dir)
	})

	t.Run("SIGKILL comes in a call", func(t *testing.T) {
		cli, dir := withTemp(t, owner.CLI)
		s := startMCP(t, cli, "--tool-timeout", "1h")
		s.run(t, owner.DID, "count", nil)
		endInACall(t, s, syscall.SIGKILL)
		wantNoTrace(t, dir)
	})
}

func TestAPageReachesNoListener(t *testing.T) {
	t.Parallel()
	needChromium(t)
	var contacts atomic.Int64
	private := httptest.NewUnstartedServer(http.NotFoundHandler())
	private.Config.ConnState = func(net.Conn, http.ConnState) { contacts.Add(1) }
	private.Start()
	defer private.Close()
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer packets.Close()
	go func() {
		if _, _, err := packets.ReadFrom(make([]byte, 2048)); err == nil {
			contacts.Add(1)
		}
	}()

	escape, err := os.ReadFile(filepath.Join(testkit.Root(t), "internal/agent/browser/testdata/escape.js"))
	testkit.Must(t, err)
	owner := newUser(t, testkit.StartRelay(t))
	owner.publishTools(t, string(escape)+`tool("offer", ({to, connect}) => ({muretai: {v: 1, action: "dm", to, connect}}));`)
	// An ordinary origin has no Content-Security-Policy. --relay lets the guard pass it.
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/inward" {
			http.Redirect(w, r, private.URL, http.StatusFound)
			return
		}
		fmt.Fprintf(w, "<!doctype html><body><script>%s</script>", escape)
	}))
	defer origin.Close()
	s := startMCP(t, owner.CLI, "--relay", origin.URL)
	var me struct {
		URL string `json:"url"`
	}
	s.call(t, "whoami", nil).into(t, &me)

	for _, site := range []string{me.URL, origin.URL} {
		if got := s.run(t, site, "escape", arguments{"tcp": private.Listener.Addr().String(), "udp": packets.LocalAddr().String()}); got != `"tried"` {
			t.Fatalf("%s: %s", site, got)
		}
	}
	for _, url := range []string{private.URL, origin.URL + "/inward"} {
		s.call(t, "read_site", arguments{"site": url}).wantError(t, "private address")
		s.call(t, "list_site_tools", arguments{"site": url}).wantError(t, "private address")
		s.call(t, "contact_and_dm", arguments{"to": owner.DID, "message": "Hello", "connect": url}).wantError(t, "private address")
		text := s.call(t, "call_site_tool", arguments{"site": me.URL, "name": "offer", "arguments": arguments{"to": owner.DID, "connect": url}}).into(t, &struct{}{})
		if !strings.Contains(text, "Handoff: invalid") || !strings.Contains(text, "private address") {
			t.Fatal(text)
		}
	}
	if n := contacts.Load(); n != 0 {
		t.Fatalf("the listener was reached %d times", n)
	}

	startMCP(t, owner.CLI, "--allow-private").call(t, "read_site", arguments{"site": private.URL}).wantError(t, "404")
	if contacts.Load() == 0 {
		t.Fatal("the listener does not notice a connection")
	}
}
