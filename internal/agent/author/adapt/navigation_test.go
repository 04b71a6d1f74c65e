package adapt

import (
	"strings"
	"testing"
)

func TestWhereAScriptGoes(t *testing.T) {
	const old = "https://old.example/blog/"
	for _, c := range []struct{ in, want, reported string }{
		{in: `location.href="/about/"`, want: `location.href="ROOT/about/"`},
		{in: `a && (location = '/'); window.location = "/blog/about?a#b"`, want: `a && (location = 'ROOT/'); window.location = "ROOT/about?a#b"`},
		{in: "document.location.assign(`/about/`)\ntop.location.replace('/a.png')", want: "document.location.assign(`ROOT/about/`)\ntop.location.replace('ROOT/a.png')"},
		{in: `export const go = () => { location.pathname = "\/About" }`, want: `export const go = () => { location.pathname = "ROOT/about/index.html" }`},
		{in: `window.open("https://old.example/blog/about/", "/")`, want: `window.open("ROOT/about/", "/")`},
		{in: `location.href = p == "/" ? "/about/" : (next || "/")`, want: `location.href = p == "/" ? "ROOT/about/" : (next || "ROOT/")`},
		{in: `location.href = "/about/" + a + "/" + b`, want: `location.href = "ROOT/about/" + a + "/" + b`},
		{in: "location.href = `/about/p${n}/`; location = '/?q=\\' '.concat(q)", want: "location.href = `ROOT/about/p${n}/`; location = 'ROOT/?q=\\' '.concat(q)"},
		{in: `function f(location) { location = "/" } function g() { location = "/" }`, want: `function f(location) { location = "/" } function g() { location = "ROOT/" }`},
		{in: `location.href = "/gone.html"`, want: `location.href = "ROOT/gone.html"`, reported: "/gone.html is not in the site"},

		{in: `location.href = "/" + page`, reported: "may go to /…"},
		{in: `location.href = "/blog" + path`, reported: "may go to /blog…"},
		{in: `location.href = "/card/" + did`, reported: "may go to /card/…"},
		{in: `location.href = "/caf\u00e9.png"`, reported: "may go to /caf"},
		{in: `frame.location.href = "/about/"`, reported: "may go to /about/,"},
		{in: `const {location} = props; location.assign("/about/")`, reported: "may go to /about/,"},

		{in: `location.pathname.replace("/", ""); location.href.replace("/about/", "/"); s.replace("/"); (location) => location.replace("/", "-")`},
		{in: `let a, location = "/"; location = "/about/"`},
		{in: `job.location = "/"; class A { location = "/" }; function f(location = "/") {}; location == "/"`},
		{in: `location.href = root + "/about/"; location.href = f("/about/"); location.href = "/about/".slice(1)`},
		{in: `location = "about/"; location = "#a"; location = ""; location = "//else.example/"; location = "https://else.example/" + a; location = "/OTHERKEY/"`},
		{in: `location.href = "https://old.example" + rest; location.hash = "/about/"`},
	} {
		if c.want == "" {
			c.want = c.in
		}
		result := adapted(old, files{"j/x.js": c.in})
		once, found := string(result.Content.Files["j/x.js"]), result.Findings
		if once != spell(c.want) {
			t.Errorf("got  %s\nwant %s", once, spell(c.want))
		}
		if len(found) != min(1, len(c.reported)) || len(found) == 1 && (found[0].Kind != Broken || !strings.Contains(found[0].Problem, c.reported)) {
			t.Errorf("%s: got %+v, want %q", c.in, found, c.reported)
		}
		if twice := string(adapted(old, files{"j/x.js": once}).Content.Files["j/x.js"]); twice != once {
			t.Errorf("adapting %s again gave %s", c.in, twice)
		}
	}
}

func TestScriptsInAttributes(t *testing.T) {
	for in, want := range map[string]string{
		`<p onclick="location.href='/about/'; return a && b">`: `POLYFILL<p onclick="location.href='ROOT/about/'; return a &amp;&amp; b">`,
		`<p ONCLICK='location="/"' title='location="/"'>`:      `POLYFILL<p ONCLICK="location=&quot;ROOT/&quot;" title='location="/"'>`,
		`<a href="JavaScript:location.assign('/about/')">`:     `<a href="JavaScript:location.assign('ROOT/about/')">`,
	} {
		if got := string(adapted("", files{"p/x.html": in}).Content.Files["p/x.html"]); got != spell(want) {
			t.Errorf("got  %s\nwant %s", got, spell(want))
		}
	}
}
