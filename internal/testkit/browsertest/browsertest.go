//go:build linux

// Package browsertest drives Chromium, Firefox and WebKitGTK for tests, with
// real clicks and keys. Start at [Each] and [Open].
//
// A browser reaches only loopback. Names under .localhost lead there and are
// secure contexts; names under .test lead there and are not.
package browsertest

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/testkit"
)

// An Engine is one kind of browser.
type Engine string

// The engines.
const (
	Chromium Engine = "chromium"
	Firefox  Engine = "firefox"
	WebKit   Engine = "webkit"
)

// Each runs test as a subtest for each engine, one after another.
func Each(t *testing.T, test func(t *testing.T, engine Engine)) {
	for _, engine := range []Engine{Chromium, Firefox, WebKit} {
		t.Run(string(engine), func(t *testing.T) { test(t, engine) })
	}
}

// A Screen is a viewport's size in CSS pixels.
type Screen struct{ Width, Height int }

// The screens that pages are made for.
var (
	Phone   = Screen{390, 780}
	Desktop = Screen{1100, 800}
)

// Options are a browser's settings. The zero value is a light [Desktop].
type Options struct {
	Screen Screen
	Dark   bool
}

// A Browser is one running browser, with a profile of its own on disk. Any
// failure stops the test.
type Browser struct {
	Engine Engine
	// Options apply at the next [Browser.Restart].
	Options Options
	// Clicks counts the calls of [Browser.Click].
	Clicks int

	t       testing.TB
	profile string
	proxy   string
	driver  driver
}

// Open starts a browser, which is closed when the test ends.
func Open(t testing.TB, engine Engine, options Options) *Browser {
	t.Helper()
	testkit.SkipIfShort(t, "it drives a browser")
	b := &Browser{Engine: engine, Options: options, t: t, profile: testkit.ShortDir(t), proxy: startProxy(t)}
	b.start()
	t.Cleanup(func() {
		if t.Failed() {
			var seen string
			err := b.TryEval(`location.href + "\n" + document.body.innerText`, &seen)
			t.Logf("%s shows (%v): %.3000s", engine, err, seen)
		}
	})
	return b
}

func (b *Browser) start() {
	b.t.Helper()
	b.driver = map[Engine]func(*Browser) driver{Chromium: startChromium, Firefox: startFirefox, WebKit: startWebKit}[b.Engine](b)
	b.must(setTimeouts, params{"script": 90_000, "pageLoad": 90_000}, nil)
	if b.Options.Screen == (Screen{}) {
		b.Options.Screen = Desktop
	}
	b.Resize(b.Options.Screen)
}

// Restart quits the browser, and starts it again with the same profile.
func (b *Browser) Restart() {
	b.t.Helper()
	b.driver.quit()
	b.start()
}

func (b *Browser) try(c command, p params, into any) error {
	value, err := b.driver.call(c, p)
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(value, into)
}

func (b *Browser) must(c command, p params, into any) {
	b.t.Helper()
	testkit.Must(b.t, b.try(c, p, into))
}

// Resize sets the viewport. Firefox has a least width, which is above a phone's.
func (b *Browser) Resize(screen Screen) {
	b.t.Helper()
	b.Options.Screen = screen
	if b.Engine == Chromium {
		b.devTools("Emulation.setDeviceMetricsOverride", params{"width": screen.Width, "height": screen.Height, "deviceScaleFactor": 2, "mobile": screen == Phone})
		return
	}
	var frame int
	b.Eval("Math.max(0, outerHeight - innerHeight)", &frame)
	b.must(setWindowRect, params{"width": screen.Width, "height": screen.Height + frame}, nil)
}

// SetDark changes the colour scheme of the current tab. Only Chromium can do
// that while it runs.
func (b *Browser) SetDark(dark bool) {
	b.t.Helper()
	scheme := map[bool]string{false: "light", true: "dark"}[dark]
	b.devTools("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
}

func (b *Browser) devTools(method string, p params) {
	b.t.Helper()
	b.must(callDevTools, params{"cmd": method, "params": p}, nil)
}

// InstallabilityErrors are Chromium's reasons not to install the current page as an app.
func (b *Browser) InstallabilityErrors() (reasons []string) {
	b.t.Helper()
	var answer struct {
		Errors []struct {
			ID string `json:"errorId"`
		} `json:"installabilityErrors"`
	}
	b.must(callDevTools, params{"cmd": "Page.getInstallabilityErrors", "params": params{}}, &answer)
	for _, e := range answer.Errors {
		reasons = append(reasons, e.ID)
	}
	return reasons
}

// Go opens a URL in the current tab, and waits until it has loaded.
func (b *Browser) Go(url string) {
	b.t.Helper()
	b.must(navigate, params{"url": url}, nil)
}

// Reload loads the current page again.
func (b *Browser) Reload() {
	b.t.Helper()
	b.must(refresh, params{}, nil)
}

// TryEval evaluates an expression, which may await, and decodes its value into
// into unless that is nil.
func (b *Browser) TryEval(expression string, into any) error {
	script := `const done = arguments[0];
		(async () => (` + expression + `))().then(
			(value) => done(JSON.stringify({ value: value ?? null })),
			(error) => done(JSON.stringify({ error: String(error) })));`
	var text string
	if err := b.try(executeAsync, params{"script": script, "args": []string{}}, &text); err != nil {
		return err
	}
	var result struct {
		Value jsontext.Value `json:"value"`
		Error string         `json:"error"`
	}
	if err := json.Unmarshal([]byte(text), &result); err != nil {
		return err
	}
	switch {
	case result.Error != "":
		return &driverError{"script", result.Error}
	case into == nil:
		return nil
	}
	return json.Unmarshal(result.Value, into)
}

// Eval is [Browser.TryEval] for an expression that must not throw.
func (b *Browser) Eval(expression string, into any) {
	b.t.Helper()
	testkit.Must(b.t, b.TryEval(expression, into))
}

// pollPause leaves the processor to the page between two looks at it.
const pollPause = 80 * time.Millisecond

// Until waits until an expression is true. Meanwhile it may throw, and the page may change.
func (b *Browser) Until(expression string) {
	b.t.Helper()
	testkit.Eventually(b.t, expression, func() bool {
		var holds bool
		if b.TryEval("Boolean(await ("+expression+"))", &holds) != nil || !holds {
			time.Sleep(pollPause)
		}
		return holds
	})
}

// Text is what the page shows.
func (b *Browser) Text() (text string) {
	b.t.Helper()
	b.Eval("document.body.innerText", &text)
	return text
}

// WaitFor waits until the page shows each of texts.
func (b *Browser) WaitFor(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Until("document.body.innerText.includes(" + Quote(text) + ")")
	}
}

// Quote returns text as a JavaScript string.
func Quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // Invalid UTF-8 is replaced.
	return string(quoted)
}

// find waits for the first element that matches a selector and a condition on e.
func (b *Browser) find(selector, condition string) (id string) {
	b.t.Helper()
	script := "return [...document.querySelectorAll(" + Quote(selector) + ")].find((e) => " + condition + ") ?? null"
	testkit.Eventually(b.t, "the page has "+selector+" where "+condition, func() bool {
		var reference map[string]string
		_ = b.try(executeSync, params{"script": script, "args": []string{}}, &reference) // The page may be changing.
		if id = reference[elementKey]; id == "" {
			time.Sleep(pollPause)
		}
		return id != ""
	})
	return id
}

const usable = "e.getClientRects().length > 0 && !e.disabled"

// Click waits for a visible, enabled element, and clicks it. With a label, the
// element's text must contain that.
func (b *Browser) Click(selector string, label ...string) {
	b.t.Helper()
	b.Clicks++
	condition := usable + " && e.textContent.includes(" + Quote(strings.Join(label, "")) + `) && (e.scrollIntoView({ block: "center", behavior: "instant" }), true)`
	testkit.Eventually(b.t, "a click lands on "+selector, func() bool {
		err := b.try(clickElement, params{"id": b.find(selector, condition)}, nil)
		if err != nil && !hasMoved(err) {
			b.t.Fatal(err)
		}
		return err == nil
	})
}

// Type waits for a visible field, and types into it.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	b.must(sendKeys, params{"id": b.find(selector, usable), "text": text}, nil)
}

// ChooseFile picks a file in a file input, which may be hidden.
func (b *Browser) ChooseFile(selector, path string) {
	b.t.Helper()
	b.must(sendKeys, params{"id": b.find(selector, "true"), "text": path}, nil)
}

// A Tab is a handle of one tab or window.
type Tab string

// CurrentTab is the one that commands go to.
func (b *Browser) CurrentTab() (tab Tab) {
	b.t.Helper()
	b.must(getWindow, nil, &tab)
	return tab
}

// NewTab opens an empty window and makes it current. The earlier one stays visible.
func (b *Browser) NewTab() Tab {
	b.t.Helper()
	var made struct {
		Handle Tab `json:"handle"`
	}
	b.must(newWindow, params{"type": "window"}, &made)
	b.SwitchTo(made.Handle)
	return made.Handle
}

// SwitchTo makes a tab current.
func (b *Browser) SwitchTo(tab Tab) {
	b.t.Helper()
	b.must(switchWindow, params{"handle": tab}, nil)
}

// CloseTab closes the current tab, and makes next current.
func (b *Browser) CloseTab(next Tab) {
	b.t.Helper()
	b.must(closeWindow, nil, nil)
	b.SwitchTo(next)
}

// Screenshot saves the viewport as NAME-ENGINE-WIDTH.png, and returns the path.
// `go test -artifacts -outputdir DIR` keeps the file.
func (b *Browser) Screenshot(name string) string {
	b.t.Helper()
	var encoded string
	b.must(takeScreenshot, params{"full": false}, &encoded)
	png, err := base64.StdEncoding.DecodeString(encoded)
	testkit.Must(b.t, err)
	path := filepath.Join(b.t.ArtifactDir(), name+"-"+string(b.Engine)+"-"+strconv.Itoa(b.Options.Screen.Width)+".png")
	testkit.Must(b.t, os.WriteFile(path, png, 0o644))
	return path
}

// A command is one of WebDriver's, as an HTTP route and as Firefox names it.
type command struct{ method, path, marionette string }

var (
	setTimeouts    = command{http.MethodPost, "/timeouts", "SetTimeouts"}
	navigate       = command{http.MethodPost, "/url", "Navigate"}
	refresh        = command{http.MethodPost, "/refresh", "Refresh"}
	executeSync    = command{http.MethodPost, "/execute/sync", "ExecuteScript"}
	executeAsync   = command{http.MethodPost, "/execute/async", "ExecuteAsyncScript"}
	clickElement   = command{http.MethodPost, "/element/{id}/click", "ElementClick"}
	sendKeys       = command{http.MethodPost, "/element/{id}/value", "ElementSendKeys"}
	getWindow      = command{http.MethodGet, "/window", "GetWindowHandle"}
	newWindow      = command{http.MethodPost, "/window/new", "NewWindow"}
	switchWindow   = command{http.MethodPost, "/window", "SwitchToWindow"}
	closeWindow    = command{http.MethodDelete, "/window", "CloseWindow"}
	setWindowRect  = command{http.MethodPost, "/window/rect", "SetWindowRect"}
	takeScreenshot = command{http.MethodGet, "/screenshot", "TakeScreenshot"}
	callDevTools   = command{http.MethodPost, "/goog/cdp/execute", ""}
)

// elementKey is the member under which WebDriver names an element.
const elementKey = "element-6066-11e4-a52e-4f735466cecf"
