package site_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"relayd/internal/testkit"
)

// attempt is an expression for how code ends: "ok", or the name of its error.
func attempt(code string) string {
	return `(async () => { ` + code + ` })().then(() => "ok", (error) => error.name)`
}

// ask is an expression for a worker's answer to a URL.
func ask(worker, url string) string {
	return `new Promise((resolve, reject) => {
		const worker = ` + worker + `;
		worker.onmessage = (event) => resolve(event.data);
		worker.onerror = (event) => reject(new Error(event.message));
		worker.postMessage("` + url + `");
	})`
}

func TestSitesAreKeptApart(t *testing.T) {
	fontPath, err := exec.Command(testkit.Need(t, "fc-match"), "--format=%{file}", "sans").Output()
	testkit.Must(t, err)
	font, err := os.ReadFile(string(fontPath))
	testkit.Must(t, err)
	// It would let any origin read it, so only the policy stands in the way.
	var reached atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reached.Add(1)
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}))
	defer elsewhere.Close()

	const answer = `onmessage = ({data}) => fetch(data).then((r) => r.text()).then((text) => postMessage(prefix + text), (e) => postMessage(e.name))`
	dir := folder(t, files{
		"index.html": `<!doctype html><style>@font-face { font-family: Own; src: url(/own.ttf) }</style><script type="module" src="/js/main.js"></script>`,
		"own.ttf":    string(font), "data.txt": "own data", "sw.js": "",
		"icons.html": `<style>@keyframes hold { from, to { opacity: .5 } } p { animation: hold 1s infinite }</style>
			<p id="box" class="wide">Text</p><svg><use href="/icons.svg#box"/><use id="old" xlink:href="/icons.svg#play"/></svg>`,
		// An icon's width tells which rule styled it.
		"icons.svg": `<svg xmlns="http://www.w3.org/2000/svg">
			<style>p, p::before { display: none } @media all { .wide, #none { width: 17px } }
			#pause rect { width: 9px } @keyframes hold { from, to { opacity: 0 } }</style>
			<rect id="box" class="wide" width="1" height="3"/>
			<symbol id="play"><rect width="5" height="1"/></symbol><symbol id="pause"><rect width="1" height="1"/></symbol></svg>`,
		"js/main.js": `import { prefix } from "./lib.js"; document.title = prefix`, "js/lib.js": `export const prefix = "module: "`,
		"js/classic.js": `importScripts("prefix.js"); ` + answer, "js/prefix.js": `var prefix = "classic: "`,
		"js/module.js": `import { prefix } from "./lib.js"; ` + answer,
	})
	relay := testkit.StartRelay(t)
	first, second := newAuthor(t, relay).publish(t, dir).URL, newAuthor(t, relay).publish(t, dir).URL
	bare := newAuthor(t, relay).publish(t, dir, "--raw").URL
	b := openBrowser(t)

	// A site's own files work.
	b.open(first)
	b.want(`document.title`, "module:")
	b.want(`import("./js/lib.js").then((lib) => lib.prefix)`, "module: ")
	b.want(`document.fonts.load("1em Own").then(([face]) => face.status)`, "loaded")
	b.want(`fetch("data.txt", {headers: {"X-Needs-Preflight": "1"}}).then((r) => r.text())`, "own data")
	b.want(ask(`new Worker("js/classic.js")`, "../data.txt"), "classic: own data")
	b.want(ask(`new Worker("js/module.js", {type: "module"})`, "../data.txt"), "module: own data")
	b.want(`localStorage.setItem("a", 1), localStorage.b = 2, sessionStorage.c = 3, delete localStorage.a, JSON.stringify([localStorage, sessionStorage.length])`, `[{"b":"2"},1]`)
	b.want(`document.cookie = "a=1; path=/", document.cookie = "b=2=3", document.cookie = "a=; Max-Age=0", document.cookie`, "b=2=3")
	b.want(`["serviceWorker" in navigator, "caches" in window]`, "false,false")
	b.wantQuiet()
	b.want(ask(`new Worker("js/classic.js")`, elsewhere.URL), "TypeError")
	b.want(ask(`new Worker("js/module.js", {type: "module"})`, elsewhere.URL), "TypeError")

	b.open(first + "/icons.html")
	b.until(`document.querySelector("use").getBBox().width === 17 && old.getBBox().width === 5`)
	b.want(`["display", "opacity"].map((name) => getComputedStyle(document.querySelector("p"))[name])`, "block,0.5")
	b.want(`document.querySelector("p").offsetWidth > 17`, "true")
	b.want(`old.setAttribute("xlink:href", "icons.svg#pause")`, "undefined")
	b.until(`old.getBBox().width === 9`)
	b.want(`document.body.insertAdjacentHTML("beforeend", '<div><svg><use id="late" href="icons.svg#play"/></svg></div>')`, "undefined")
	b.until(`late.getBBox().width === 5`)
	b.want(`late.setAttribute("href", "icons.svg#box")`, "undefined")
	b.until(`late.getBBox().width === 17`)
	// A change elsewhere in the page has no icon looked at again.
	b.want(`(async () => {
		let reads = 0;
		old.getAttribute = () => (reads++, "#");
		document.body.append(document.createElement("span"));
		await null;
		return reads;
	})()`, "0")

	b.open(second)
	b.want(`JSON.stringify([localStorage, sessionStorage, document.cookie])`, `[{},{},""]`)

	// The headers alone keep sites apart: this one has no polyfill.
	b.open(bare)
	for _, code := range []string{
		`localStorage.b`, `sessionStorage.c`, `document.cookie`, `indexedDB.open("x")`, `await caches.keys()`,
		`await navigator.serviceWorker.register("sw.js")`,
	} {
		b.want(attempt(code), "SecurityError")
	}
	b.want(attempt(`await fetch("`+elsewhere.URL+`", {mode: "no-cors"})`), "TypeError")
	b.want(ask("new Worker(URL.createObjectURL(new Blob([`const prefix = ''; "+answer+"`])))", elsewhere.URL), "TypeError")
	b.want(`new Promise((resolve) => { new WebSocket("`+strings.Replace(elsewhere.URL, "http", "ws", 1)+`").onerror = () => resolve("refused") })`, "refused")
	b.want(attempt(`await Object.assign(new Image(), {src: "`+elsewhere.URL+`"}).decode()`), "EncodingError")
	b.want(attempt(`
		const frame = Object.assign(document.createElement("iframe"), {src: "`+first+`/"});
		await new Promise((resolve) => { frame.onload = resolve; document.body.append(frame) });
		frame.contentWindow.document.title`), "SecurityError")
	b.want(`document.body.innerHTML = "<button>Open</button>", document.body.onclick = () => { window.other = window.open("`+first+`/") }, "other" in window`, "false")
	b.click("button")
	b.until(`"other" in window`)
	// Its opener policy cuts the new window off, before or just after it opens.
	b.until(`other === null || other.closed`)
	b.want(`(() => { try { return other.document.title === "module:" } catch { return false } })()`, "false")
	if n := reached.Load(); n > 0 {
		t.Errorf("another origin got %d requests", n)
	}
}
