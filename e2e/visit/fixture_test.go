// Package visit_test drives `relayd mcp`, `relayd visit` and `relayd demo`.
package visit_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"relayd/internal/agent/browser"
	"relayd/internal/testkit"
)

func needChromium(t testing.TB) {
	t.Helper()
	testkit.SkipIfShort(t, "it drives a browser")
	if _, err := browser.Find(""); err != nil {
		testkit.Missing(t, "chromium")
	}
}

// patient gives pages and tools a time limit that a busy machine meets.
func patient(cli testkit.CLI) testkit.CLI {
	cli.Env = append(cli.Env, "RELAYD_TOOL_TIMEOUT=90s")
	return cli
}

type user struct {
	testkit.CLI
	DID string
}

func newUser(t testing.TB, relay *testkit.Relay) user {
	t.Helper()
	var made struct {
		DID string `json:"did"`
	}
	cli := patient(testkit.NewUser(t))
	cli.JSON(t, &made, "init", "--relay", relay.URL)
	return user{cli, made.DID}
}

// toolsPage is a page whose script can call tool(name, execute).
func toolsPage(script string) string {
	return `<!doctype html><title>Tools</title><body><script>
		const tool = (name, execute) => navigator.modelContext.registerTool({name, description: "About " + name, execute});
		` + script + `</script>`
}

func (u user) publishTools(t testing.TB, script string) {
	t.Helper()
	u.Run(t, "publish", testkit.WriteFiles(t, t.TempDir(), map[string]string{"index.html": toolsPage(script)}))
}

// An answer is a tool's result as any client sees it.
type answer struct {
	IsError bool `json:"isError"`
	Content []struct {
		Text string `json:"text"`
		Data string `json:"data"`
	} `json:"content"`
	Structured jsontext.Value `json:"structuredContent"`
}

// into requires success and some text, and decodes the structured result.
func (a answer) into(t testing.TB, v any) (text string) {
	t.Helper()
	if a.IsError || len(a.Content) != 1 || a.Content[0].Text == "" {
		t.Fatalf("the call failed: %+v", a.Content)
	}
	testkit.Must(t, json.Unmarshal(a.Structured, v))
	return a.Content[0].Text
}

func (a answer) wantError(t testing.TB, want string) {
	t.Helper()
	if !a.IsError || !strings.Contains(a.Content[0].Text, want) {
		t.Fatalf("got %.500v, want an error with %q", a.Content, want)
	}
}

// arguments are a tool call's. A value is a string, a number or JSON.
type arguments map[string]any

// A session is `relayd mcp` under the Go SDK's client.
type session struct {
	*mcp.ClientSession
	cmd *exec.Cmd
}

func startMCP(t testing.TB, cli testkit.CLI, flags ...string) session {
	t.Helper()
	cmd := cli.Command(t, append([]string{"mcp"}, flags...)...)
	cmd.Cancel = nil // It is closed as a client would close it.
	s, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd, TerminateDuration: 90 * time.Second}, nil)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return session{s, cmd}
}

func (s session) call(t testing.TB, name string, args arguments) (a answer) {
	t.Helper()
	result, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: args})
	testkit.Must(t, err)
	raw, err := json.Marshal(result)
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(raw, &a))
	return a
}

// run calls a page's tool, which must succeed, and returns its result as JSON.
func (s session) run(t testing.TB, site, tool string, input arguments) string {
	t.Helper()
	args := arguments{"site": site, "name": tool}
	if input != nil {
		args["arguments"] = input
	}
	var outcome struct {
		Result jsontext.Value `json:"result"`
	}
	s.call(t, "call_site_tool", args).into(t, &outcome)
	return string(outcome.Result)
}
