package adapt

import (
	"strings"
	"testing"

	"relayd/internal/wire/site"
)

// In these chunks BASE is the loader's base, and OWN is the same text in the app's code.
var viteChunks = map[string]string{
	"no split code": "supports(`modulepreload`);function route(e){return`OWN`+e}",
	"inlined": "n=`modulepreload`,r=function(e){return`OWN`+e};x.map(a=>{a=function(e){return`OWN`+e}(a)});" +
		"all(a.map(a=>{var s;a=function(e){return`BASE`+e}(a,o);k.map(e=>e=r(e));t(Error(`Unable to preload CSS for ${a}`))}));f=function(e){return`OWN`+e}",
	"named": `const n="modulepreload",u=function(e){return"BASE"+e},r=function(e){return"OWN"+e};function app(){const u=function(e){return"OWN"+e}}` +
		`all(d.map(i=>{if(i=u(i),i in s)return;t(new Error("Unable to preload CSS for "+i))}))`,
	"not minified": `function route(slug) { return "OWN" + slug; }
		var scriptRel = "modulepreload";
		var assetsURL = function(dep) { return "BASE" + dep; };
		allSettled(deps.map((dep) => { dep = assetsURL(dep, importerUrl); rej(new Error("Unable to preload CSS for " + dep)); }));`,
	"relative base": `const n="modulepreload",u=function(e,t){return new URL(e,t).href},r=function(e){return"OWN"+e};` +
		`all(d.map(i=>{i=u(i,o);t(new Error("Unable to preload CSS for "+i))}))`,
}

func TestOnlyVitesLoaderIsMoved(t *testing.T) {
	for _, c := range []struct{ base, head string }{
		{"/", ""}, {"/repo/", ""}, {"/", `<link rel=canonical href="https://old.example/app/">`},
	} {
		front := c.head + `<script type="module" crossorigin src="` + c.base + `index-Ab3_-xyz.js"></script>`
		for name, chunk := range viteChunks {
			chunk = strings.ReplaceAll(chunk, "OWN", c.base)
			result := adapted("", files{site.Index: front, "index-Ab3_-xyz.js": strings.ReplaceAll(chunk, "BASE", c.base)})
			if got := string(result.Content.Files["index-Ab3_-xyz.js"]); got != strings.ReplaceAll(chunk, "BASE", spell("ROOT/")) {
				t.Errorf("%s, after %s: got %s", name, front, got)
			}
		}
	}
}

func TestFilesThatAViteBuildNames(t *testing.T) {
	const code = "a=`BASEa.png`,b=`<img src=\"BASEa.png#x\">${a}`,r=`/repo/about/`"
	for entry, base := range map[string]string{"/repo/": "/repo/", "/": "/", "./": "/"} {
		result := adapted("", files{
			site.Index:                 `<script type="module" crossorigin src="` + entry + `assets/index-Ab3_-xyz.js"></script>`,
			"assets/index-Ab3_-xyz.js": strings.ReplaceAll(code, "BASE", base),
		})
		if got := string(result.Content.Files["assets/index-Ab3_-xyz.js"]); got != strings.ReplaceAll(code, "BASE", spell("ROOT/")) {
			t.Errorf("built for %s: got %s", entry, got)
		}
	}
}
