package site_test

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"relayd/internal/testkit"
)

// photo is a JPEG that is 480 pixels wide.
func photo(t *testing.T) string {
	picture := image.NewRGBA(image.Rect(0, 0, 480, 200))
	for x := range 480 {
		for y := range 200 {
			picture.Set(x, y, color.RGBA{uint8(250 - x/4), uint8(90 + y/2), uint8(60 + x/3), 255})
		}
	}
	var out bytes.Buffer
	testkit.Must(t, jpeg.Encode(&out, picture, nil))
	return out.String()
}

func TestHugo(t *testing.T) {
	dir := folder(t, files{
		"config.toml": "baseURL = 'https://old.example/blog/'\ntitle = 'Field notes'\n",
		"assets/main.css": "body { font: 18px sans-serif; margin: 2em auto; max-width: 36em; color: rgb(20, 60, 90) }\n" +
			"h1 { background: url('/blog/img/caf%C3%A9%20100%25.jpg'); color: white; padding: .5em }\n",
		"static/img/café 100%.jpg":      photo(t),
		"content/posts/tides/photo.jpg": photo(t),
		"content/posts/tides/index.md":  "---\ntitle: Tides\naliases: [/2019/tides/]\n---\nLow water at dawn.\n\n![Café](/img/caf%C3%A9%20100%25.jpg)\n",
		"layouts/_default/baseof.html": `<!doctype html><html><head><meta charset="utf-8"><title>{{ .Title }}</title>
			<link rel="canonical" href="{{ .Permalink }}">{{ template "_internal/opengraph.html" . }}
			{{ with resources.Get "main.css" | minify | fingerprint }}
			<link rel="stylesheet" href="{{ .Permalink }}" integrity="{{ .Data.Integrity }}">{{ end }}
			</head><body><a id="home" href="{{ .Site.BaseURL }}">Home</a><h1>{{ .Title }}</h1>{{ block "main" . }}{{ end }}</body></html>`,
		"layouts/_default/list.html": `{{ define "main" }}{{ range .Site.RegularPages }}<a class="post" href="{{ .RelPermalink }}">{{ .Title }}</a>{{ end }}{{ end }}`,
		"layouts/_default/single.html": `{{ define "main" }}{{ with .Resources.GetMatch "*.jpg" }}
			<img srcset="{{ (.Resize "240x").RelPermalink }} 0.5x, {{ .Permalink }} 1x">{{ end }}{{ .Content }}{{ end }}`,
		"layouts/404.html": `{{ define "main" }}<p>Lost at sea.</p>{{ end }}`,
	})
	generate(t, dir, "hugo", "--minify", "--cacheDir", t.TempDir())
	me := newAuthor(t, testkit.StartRelay(t))
	wantContains(t, me.Run(t, "site", "check", "--strict", filepath.Join(dir, "public")), "0 problems")
	url := me.publish(t, filepath.Join(dir, "public")).URL

	const styled = `getComputedStyle(document.body).color === "rgb(20, 60, 90)"`
	b := openBrowser(t)
	b.open(url)
	b.until(styled + `&& document.querySelector("footer").textContent.includes("` + me.DID + `")`)
	b.screenshot("hugo-front")
	b.click("a.post")
	b.until(`document.title === "Tides" && ` + styled)
	b.want(`[...document.images].map((image) => image.naturalWidth)`, "480,480")
	b.want(`document.querySelector("link[rel=canonical]").href`, url+"/posts/tides/")
	b.screenshot("hugo-post")
	b.click("#home")
	b.until(`location.href === "` + url + `/"`)
	b.do(chromedp.Evaluate[chromedp.Void](`location.href = "2019/tides/"`))
	b.until(`location.href === "` + url + `/posts/tides/"`)
	b.wantQuiet()

	if status := b.open(url + "/no/such/page"); status != http.StatusNotFound {
		t.Errorf("a miss has status %d", status)
	}
	b.until(styled + `&& document.body.textContent.includes("Lost at sea")`)
	b.screenshot("hugo-404")
	b.click("#home")
	b.until(`location.href === "` + url + `/"`)
	b.wantQuiet("/no/such/page")

	for _, name := range []string{"/index.xml", "/sitemap.xml"} {
		body := testkit.Get(t, url+name).Want(t, http.StatusOK).Body
		// An item keeps its identifier, or readers would show it again as new.
		before, after, hasID := strings.Cut(body, "<guid>https://old.example/blog/posts/tides/</guid>")
		if hasID != (name == "/index.xml") || strings.Contains(before+after, "old.example") || !strings.Contains(body, url+"/posts/tides/") {
			t.Errorf("%s: %s", name, body)
		}
	}
}

func TestMkDocs(t *testing.T) {
	me := newAuthor(t, testkit.StartRelay(t))
	// Each theme has a way to its search box. The second sends a form.
	for theme, search := range map[string]func(*tab){
		"mkdocs": func(b *tab) {
			b.click(`[data-target="#mkdocs_search_modal"], [data-bs-target="#mkdocs_search_modal"]`)
			b.until(`document.activeElement.id === "mkdocs-search-query" && typeof min_search_length === "number"`)
			b.do(chromedp.SendKeys(chromedp.CSS("#mkdocs-search-query"), "barnacle"))
		},
		"readthedocs": func(b *tab) { b.do(chromedp.SendKeys(chromedp.CSS("#rtd-search-form input"), "barnacle\n")) },
	} {
		t.Run(theme, func(t *testing.T) {
			dir := folder(t, files{
				"mkdocs.yml":          "site_name: Harbour\nsite_url: https://old.example/docs/\ntheme: " + theme + "\n",
				"docs/index.md":       "# Welcome\n\nRead about [the hull](guide/hull.md).\n",
				"docs/guide/hull.md":  "# The hull\n\nScrape off each barnacle.\n\n![Hull](hull.jpg)\n",
				"docs/guide/hull.jpg": photo(t),
			})
			generate(t, dir, "mkdocs", "build")
			// Both themes colour code with a script from a CDN.
			var flags []string
			absent := []string{"highlight.js", "hljs"}
			if theme == "readthedocs" {
				// Debian's copy of this theme has each font in so many formats that
				// it passes 8 MiB, and it names two scripts that it does not have.
				flags, absent = []string{"--exclude", "*.ttf"}, append(absent, "jquery", "jQuery", "theme_extra.js")
			}
			var check struct {
				Findings []struct {
					Kind    string `json:"kind"`
					Problem string `json:"problem"`
				} `json:"findings"`
			}
			me.JSON(t, &check, append([]string{"site", "check", filepath.Join(dir, "site")}, flags...)...)
			for _, f := range check.Findings {
				if f.Kind != "broken" && !strings.Contains(f.Problem, "highlight.js") {
					t.Errorf("finding: %+v", f)
				}
			}
			url := me.publish(t, filepath.Join(dir, "site"), flags...).URL

			const styled = `getComputedStyle(document.body).margin === "0px"`
			const found = `document.querySelector("#mkdocs-search-results a")?.textContent === "The hull"`
			b := openBrowser(t)
			b.open(url)
			b.until(styled)
			search(b)
			b.until(found)
			b.screenshot(theme + "-search")
			b.click("#mkdocs-search-results a")
			b.until(`location.href.startsWith("` + url + `/guide/hull/") && ` + styled)
			b.want(`document.querySelector("img[alt=Hull]").naturalWidth`, "480")
			b.screenshot(theme + "-page")
			b.wantQuiet(absent...)

			if status := b.open(url + "/no/such/page"); status != http.StatusNotFound {
				t.Errorf("a miss has status %d", status)
			}
			b.until(styled + `&& document.body.textContent.includes("Page not found")`)
			b.screenshot(theme + "-404")
			search(b)
			b.until(found)
			b.wantQuiet(append(absent, "/no/such/page")...)
		})
	}
}

func TestVite(t *testing.T) {
	vite := filepath.Join(testkit.Root(t), "node_modules", "vite", "bin", "vite.js")
	if _, err := os.Stat(vite); err != nil {
		testkit.Missing(t, "vite (run npm ci)")
	}
	dir := folder(t, files{
		"index.html": `<!doctype html><title>App</title><div id="app"></div><script type="module" src="/src/main.js"></script>`,
		"src/main.js": `import photo from "./photo.jpg?no-inline";
			const show = (html) => document.querySelector("#app").insertAdjacentHTML("beforeend", html);
			show('<img src="' + photo + '"><img src="/public.jpg">');
			window.route = function (slug) { return "/" + slug };
			import("./lazy.js").then((lazy) => show(lazy.html));
			fetch("/data.json").then((r) => r.json()).then((data) => show(data.html));
			new Worker(new URL("./worker.js", import.meta.url), {type: "module"}).onmessage = (e) => show(e.data);`,
		"src/lazy.js":       `import "./lazy.css"; export const html = "<p id=lazy>Loaded late</p>";`,
		"src/lazy.css":      `#lazy { color: rgb(20, 60, 90); background: url(./photo.jpg?no-inline) }`,
		"src/worker.js":     `postMessage("<p id=worker>From a worker</p>");`,
		"src/photo.jpg":     photo(t),
		"public/public.jpg": photo(t),
		"public/data.json":  `{"html": "<p id=data>Fetched</p>"}`,
	})
	me := newAuthor(t, testkit.StartRelay(t))
	b := openBrowser(t)
	for _, flags := range [][]string{{"--base", "/"}, {"--base", "./"}, {"--base", "/repo/", "--minify", "false"}} {
		generate(t, dir, "node", append([]string{vite, "build"}, flags...)...)
		wantContains(t, me.Run(t, "site", "check", "--strict", filepath.Join(dir, "dist")), "0 problems")
		b.open(me.publish(t, filepath.Join(dir, "dist")).URL)
		b.until(`document.querySelectorAll("#lazy, #worker, #data").length === 3 && [...document.images].every((image) => image.complete)`)
		b.want(`[getComputedStyle(lazy).color, ...[...document.images].map((image) => image.naturalWidth)]`, "rgb(20, 60, 90),480,480")
		b.want(`route("menu")`, "/menu")
		b.wantQuiet()
	}
	b.screenshot("vite")
}
