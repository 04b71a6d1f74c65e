package site_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"relayd/internal/testkit"
)

// A generatedSite is one build of a project in testdata/generators. Each has a
// page headed "Welcome" that links to one headed "The hull", about barnacles.
// The other members are JavaScript, for the generator's own theme.
type generatedSite struct {
	generator, program string
	// builds are the folders that the project's script leaves.
	builds      []string
	needsOrigin bool
	// started is true once the theme's scripts have taken over the page.
	started string
	// openSearch runs until searchBox is there, and found selects the results.
	openSearch, searchBox, found string
	// sendsForm says that the results are on a page of their own.
	sendsForm bool
	// makeDark runs until isDark is true. A theme with no dark mode has neither.
	makeDark, isDark string
	// outside names what the theme loads from other hosts, which stays blocked.
	outside []string
}

const (
	darkClass     = `document.documentElement.classList.contains("dark")`
	darkAttribute = `document.documentElement.dataset.theme === "dark"`
	ownStart      = `document.body.dataset.started`
)

func clickOn(selector string) string {
	return fmt.Sprintf(`document.querySelector(%q).click()`, selector)
}

// withOwnControls is for a generator with no theme, whose project brings its own
// search box and dark mode.
func withOwnControls(s generatedSite) generatedSite {
	s.searchBox, s.found, s.makeDark, s.isDark = "#search", "#found", clickOn("#dark"), darkClass
	return s
}

var generatedSites = []generatedSite{
	withOwnControls(generatedSite{generator: "next", program: "npm", builds: []string{"root"}, needsOrigin: true, started: ownStart}),
	withOwnControls(generatedSite{generator: "sveltekit", program: "npm", builds: []string{"root"}, needsOrigin: true, started: ownStart}),
	withOwnControls(generatedSite{generator: "vue-router", program: "npm", builds: []string{"root", "sub-path"}, needsOrigin: true, started: `window.tryStorage`}),
	withOwnControls(generatedSite{generator: "eleventy", program: "npm", builds: []string{"root"}, started: ownStart}),
	withOwnControls(generatedSite{generator: "hugo", program: "hugo", builds: []string{"root", "sub-path"}, started: ownStart}),
	{
		generator: "vitepress", program: "npm", builds: []string{"root", "sub-path"}, needsOrigin: true,
		started:    `document.querySelector("#app").__vue_app__`,
		openSearch: clickOn(".DocSearch-Button"), searchBox: "#localsearch-input", found: "#localsearch-list",
		makeDark: clickOn(".VPSwitchAppearance"), isDark: darkClass,
	},
	{
		generator: "docusaurus", program: "npm", builds: []string{"root"}, needsOrigin: true,
		started:   `document.documentElement.dataset.hasHydrated === "true"`,
		searchBox: "input.navbar__search-input", found: `[role=listbox]`,
		makeDark: clickOn("button[class*=toggleButton]"), isDark: darkAttribute,
	},
	{
		generator: "starlight", program: "npm", builds: []string{"root", "sub-path"}, needsOrigin: true,
		started:    `!document.querySelector("[data-open-modal]").disabled`,
		openSearch: `document.querySelector("dialog").open || ` + clickOn("[data-open-modal]"), searchBox: "dialog[open] input", found: ".pagefind-ui__results",
		makeDark: `Object.assign(document.querySelector("starlight-theme-select select"), {value: "dark"}).dispatchEvent(new Event("change"))`, isDark: darkAttribute,
	},
	{
		generator: "sphinx", program: "sphinx-build", builds: []string{"root"},
		started: `typeof Documentation === "object"`, searchBox: "input[name=q]", found: "#search-results", sendsForm: true,
	},
	{
		generator: "sphinx", program: "sphinx-build", builds: []string{"furo"},
		started: `!document.documentElement.classList.contains("no-js")`, searchBox: "input[name=q]", found: "#search-results", sendsForm: true,
		makeDark: clickOn(".theme-toggle"), isDark: `document.body.dataset.theme === "dark"`,
	},
	{
		generator: "mkdocs-material", program: "mkdocs", builds: []string{"root", "sub-path"},
		started: `window.component$`, searchBox: ".md-search__input", found: ".md-search-result__list",
		makeDark: clickOn("label[for=__palette_1]"), isDark: `document.body.dataset.mdColorScheme === "slate"`,
		outside: []string{"fonts.googleapis.com"},
	},
}

func heading(text string) string {
	return fmt.Sprintf(`document.querySelector("h1")?.textContent.includes(%q)`, text)
}

// browse starts the site at an address, follows a link, reloads the page that it
// leads to, and searches.
func (s generatedSite) browse(b anyTab, address string) {
	b.visit(address)
	b.until(heading("Welcome") + "&&" + s.started)
	b.run(`[...document.querySelectorAll("a")].find((a) => /the hull/i.test(a.textContent)).click()`)
	b.until(heading("The hull") + `&& location.href.includes("guide/hull")`)
	b.reload()
	b.until(heading("The hull") + "&&" + s.started)

	box := fmt.Sprintf(`document.querySelector(%q)`, s.searchBox)
	if s.openSearch != "" {
		b.until(box + ` || void (` + s.openSearch + `)`)
	}
	found := fmt.Sprintf(`document.querySelector(%q)?.textContent.includes("The hull")`, s.found)
	b.typeInto(s.searchBox, "barnacle")
	if s.sendsForm {
		b.run(box + `.form.requestSubmit()`)
	}
	b.until(found)
}

// rememberDark turns dark mode on, and requires it of the next page that is loaded.
func (s generatedSite) rememberDark(b anyTab, address string) {
	if s.makeDark == "" {
		return
	}
	b.visit(address)
	b.until(s.started + `&& !(` + s.isDark + `)`)
	b.until(s.isDark + ` || void (` + s.makeDark + `)`)
	b.reload()
	b.until(s.started + "&&" + s.isDark)
}

// The output of each popular generator works, unedited, at the address that publish prints.
func TestPopularGenerators(t *testing.T) {
	testkit.NeedLong(t)
	relay := testkit.StartRelay(t)
	for _, s := range generatedSites {
		for _, build := range s.builds {
			t.Run(s.generator+"/"+build, func(t *testing.T) {
				dir := filepath.Join(built(t, s.generator, s.program), build)
				me := newAuthor(t, relay)
				printed := strings.TrimSpace(me.Run(t, "publish", dir))
				site := me.publish(t, dir)
				if site.NeedsOrigin != s.needsOrigin {
					t.Errorf("needs_origin is %v", site.NeedsOrigin)
				}
				b := openBrowser(t)
				s.browse(b, printed)
				b.screenshot(s.generator + "-" + build + "-search")
				s.rememberDark(b, printed)
				b.screenshot(s.generator + "-" + build + "-dark")
				// A site that needs an origin is sent there from the path. Any other works in the sandbox.
				s.browse(b, site.URL)
				b.want(`window.origin === "null"`, fmt.Sprint(!s.needsOrigin))
				b.wantQuiet(s.outside...)
			})
		}
	}
}

func TestStorageLibrariesInTheSandbox(t *testing.T) {
	testkit.NeedLong(t)
	site := newAuthor(t, testkit.StartRelay(t)).publish(t, filepath.Join(built(t, "vue-router", "npm"), "hash"))
	b := openBrowser(t)
	withOwnControls(generatedSite{started: "window.tryStorage"}).browse(b, site.URL)
	b.want(`window.origin`, "null")
	b.want(`tryStorage()`, "vueuse,localforage,store2,js-cookie")
	b.wantQuiet()
}
