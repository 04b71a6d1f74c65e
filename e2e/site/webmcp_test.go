package site_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"relayd/internal/pages"
	"relayd/internal/testkit"
)

// viaShim is an expression for the result of an MCP request over postMessage,
// made as a browser extension makes it.
func viaShim(method, params string) string {
	return `(async () => {
		const post = (payload) => postMessage({channel: "mcp-default", type: "mcp", direction: "client-to-server", payload}, "*");
		const next = (wanted) => new Promise((resolve) => addEventListener("message", ({data}) => {
			if (data.direction === "server-to-client" && wanted(data.payload)) resolve(data.payload);
		}));
		const request = (method, params) => {
			const id = crypto.randomUUID();
			post({jsonrpc: "2.0", id, method, params});
			return next((payload) => payload.id === id).then((answer) => answer.result ?? Promise.reject(new Error(answer.error.message)));
		};
		post("mcp-check-ready");
		await next((payload) => payload === "mcp-server-ready");
		await request("initialize", {protocolVersion: "2025-06-18", capabilities: {}, clientInfo: {name: "test", version: "1"}});
		post({jsonrpc: "2.0", method: "notifications/initialized"});
		return request("` + method + `", ` + params + `);
	})()`
}

const driver = `window[Symbol.for("relayd.webmcp")]`

func needShim(t *testing.T) {
	if !pages.HasShim() {
		testkit.Missing(t, "the WebMCP shim, which `scripts/build --shim-only` fetches,")
	}
}

func TestPageTools(t *testing.T) {
	needShim(t)
	me := newAuthor(t, testkit.StartRelay(t))
	script := `<script>
		navigator.modelContext.registerTool({
			name: "contact_on_muretai", description: "Write to me",
			async execute() {
				return { text: "Say hello", muretai: { v: 1, action: "dm", to: "` + me.DID + `", connect: "/card/` + me.DID + `", suggested_message: "Hello" } };
			}
		});
	</script>`
	withShim := me.publish(t, filepath.Join(folder(t, files{"page.html": "<!doctype html>" + script}), "page.html")).URL
	other := newAuthor(t, testkit.StartRelay(t))
	// The first script keeps hold of the browser's own registry, if it has one.
	const start = `<!doctype html><script>window.own = document.modelContext</script><script src="/_relayd/webmcp.js"></script>`
	raw := other.publish(t, folder(t, files{
		"index.html":   start + script,
		"earlier.html": start + `<script src="/_relayd/mcp-b.js"></script><script>navigator.modelContext.provideContext({tools: [{name: "old", description: "d", execute: () => "still here"}]})</script>`,
	}), "--raw").URL

	for name, native := range map[string]bool{"native off": false, "native on": true} {
		t.Run(name, func(t *testing.T) {
			feature := map[bool]string{false: "disable-features", true: "enable-features"}[native]
			b := openBrowser(t, chromedp.Flag(feature, "WebMCP,WebMCPTesting"))
			for _, url := range []string{withShim, raw} {
				b.open(url)
				b.want(`navigator.modelContext === document.modelContext`, "true")
				b.want(driver+`.call("contact_on_muretai").then((result) => result.muretai.to)`, me.DID)
				b.want(`(async () => {
					const removal = new AbortController();
					await document.modelContext.registerTool({name: "add", description: "d", execute: ({a, b}) => ({sum: a + b})}, {signal: removal.signal});
					const [add] = await document.modelContext.getTools();
					const result = await document.modelContext.executeTool(add, '{"a": 1, "b": 2}');
					removal.abort();
					return [result, `+driver+`.list().map((tool) => tool.name)];
				})()`, `{"sum":3},contact_on_muretai`)
				b.want(attempt(`await navigator.modelContext.registerTool({name: "contact_on_muretai", description: "d", execute() {}})`), "InvalidStateError")
			}
			if native {
				b.want(`own.getTools().then((tools) => tools.map((tool) => tool.name))`, "contact_on_muretai")
			} else {
				b.want(`own`, "undefined")
			}

			b.open(withShim)
			b.want(viaShim("tools/list", "{}")+`.then(({tools}) => tools.map((tool) => tool.name))`, "contact_on_muretai")
			b.want(viaShim("tools/call", `{name: "contact_on_muretai", arguments: {}}`)+`.then((result) => result.structuredContent.muretai.to)`, me.DID)
			b.want(`new Promise((resolve) => {
				new ReportingObserver((reports) => resolve(reports[0].body.blockedURL), {types: ["csp-violation"], buffered: true}).observe();
				setTimeout(resolve, 200, "no violation");
			})`, "no violation")

			b.open(raw + "/earlier.html")
			b.want(viaShim("tools/call", `{name: "old", arguments: {}}`)+`.then((result) => result.content[0].text)`, "still here")
			b.wantQuiet()
		})
	}
}

func TestStarter(t *testing.T) {
	needShim(t)
	relay := testkit.StartRelay(t)
	me := newAuthor(t, relay, "--name", "Corner Bakery")
	dir := filepath.Join(t.TempDir(), "my site")
	me.Run(t, "site", "new", dir)
	wantContains(t, me.Run(t, "site", "check", "--strict", dir), "tool about", "tool contact_on_muretai", "0 problems")
	url := me.publish(t, dir).URL

	b := openBrowser(t)
	b.open(url)
	b.want(driver+`.call("about").then(({name, did}) => [name, did])`, "Corner Bakery,"+me.DID)
	b.want(driver+`.call("contact_on_muretai").then(({muretai}) => [muretai.to, muretai.connect])`, me.DID+",/card/"+me.DID)
	wantContains(t, testkit.Get(t, relay.URL+"/card/"+me.DID).Want(t, http.StatusOK).Body, "contact-grant")

	b.want(`document.querySelector("#command").textContent`, `relayd contact dm `+me.DID+` "Hello there"`)
	for scheme, dark := range map[string]string{"light": "false", "dark": "true"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		testkit.Must(t, err)
		b.want(`parseFloat(getComputedStyle(document.documentElement).backgroundColor.slice("oklch(".length)) < 0.5`, dark)
		for device, width := range map[string]int64{"phone": 340, "desktop": 1100} {
			b.do(chromedp.EmulateViewport(width, 760))
			b.want(`document.documentElement.scrollWidth <= innerWidth`, "true")
			b.screenshot(strings.Join([]string{"starter", device, scheme}, "-"))
		}
	}
	b.click("#copy")
	b.until(`document.querySelector("#copy").textContent === "Copied"`)
	b.wantQuiet()
}
