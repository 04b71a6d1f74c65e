// Package site_test publishes sites with the real binary, and opens them in
// real browsers.
package site_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"relayd/internal/testkit"
)

type files = map[string]string

// An author is a user who has run init.
type author struct {
	testkit.CLI
	DID, ZKey string
}

func newAuthor(t *testing.T, relay *testkit.Relay, flags ...string) author {
	t.Helper()
	a := author{CLI: testkit.NewUser(t)}
	var made struct {
		DID string `json:"did"`
	}
	a.JSON(t, &made, append([]string{"init", "--relay", relay.URL}, flags...)...)
	a.DID, a.ZKey = made.DID, strings.TrimPrefix(made.DID, "did:key:")
	return a
}

type published struct {
	DID         string  `json:"did"`
	URL         string  `json:"url"`
	OriginURL   string  `json:"origin_url"`
	NeedsOrigin bool    `json:"needs_origin"`
	TS          float64 `json:"ts"`
	Unchanged   bool    `json:"unchanged"`
}

func (a author) publish(t *testing.T, path string, flags ...string) (p published) {
	t.Helper()
	a.JSON(t, &p, append([]string{"publish", path}, flags...)...)
	return p
}

func folder(t *testing.T, given files) string { return testkit.WriteFiles(t, t.TempDir(), given) }

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

// generate runs a site generator in dir.
func generate(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testkit.Need(t, program), args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// An anyTab is a page of any browser. Expressions are JavaScript.
type anyTab interface {
	visit(address string)
	reload()
	run(expression string)
	until(expression string)
	want(expression, want string)
	typeInto(selector, text string)
}

// A tab is a page of plain Chromium, which can reach only loopback.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	errors []string
}

func openBrowser(t *testing.T, flags ...chromedp.ExecAllocatorOption) *tab {
	t.Helper()
	options := append([]chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testkit.Need(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.UserDataDir(testkit.ShortDir(t)), chromedp.StartTimeout(90 * time.Second),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost"),
	}, flags...)
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "no-proxy-server", "hide-scrollbars",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, _ = chromedp.NewContext(ctx, chromedp.WithLogf(func(string, ...any) {}))
	b := &tab{t: t, ctx: ctx}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if (m.Type == "error" || m.Type == chromedp.ConsoleException) && !strings.HasSuffix(m.URL, "/favicon.ico") {
				b.mu.Lock()
				b.errors = append(b.errors, m.Text+" at "+m.URL)
				b.mu.Unlock()
			}
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("console errors: %q", b.takeErrors())
		}
		_ = chromedp.Cancel(ctx) // The allocator kills what is left.
	})
	b.do(chromedp.EmulateViewport(1100, 760))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testkit.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// open loads a page and returns its status.
func (b *tab) open(url string) int {
	b.t.Helper()
	resp, err := chromedp.RunResponse(b.ctx, chromedp.Navigate(url))
	testkit.Must(b.t, err)
	return int(resp.Status)
}

func (b *tab) visit(address string) { b.open(address) }

func (b *tab) try(expression string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
}

// want requires what an expression, which may be a promise, comes to as text.
func (b *tab) want(expression, want string) {
	b.t.Helper()
	if got, err := b.try(expression); err != nil || got != want {
		b.t.Errorf("%s\n got %q (%v)\nwant %q", expression, got, err, want)
	}
}

// until waits, across navigations, for an expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	testkit.Eventually(b.t, expression, func() bool {
		got, _ := b.try(`document.readyState === "complete" && Boolean(` + expression + ")")
		return got == "true"
	})
}

func (b *tab) click(selector string) { b.do(chromedp.Click(chromedp.CSS(selector))) }

// run evaluates an expression for its effect, which may be to leave the page.
func (b *tab) run(expression string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void]("void (" + expression + ")"))
}

// reload loads the page again, and waits until the old one is gone.
func (b *tab) reload() {
	b.t.Helper()
	b.run(`window.beforeReload = true, location.reload()`)
	b.until(`!window.beforeReload`)
}

func (b *tab) typeInto(selector, text string) { b.do(chromedp.SendKeys(chromedp.CSS(selector), text)) }

func (b *tab) takeErrors() (errors []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	errors, b.errors = b.errors, nil
	return errors
}

// wantQuiet requires that the console has had no error, such as a policy
// violation or a failed load, but those that contain one of allowed.
func (b *tab) wantQuiet(allowed ...string) {
	b.t.Helper()
	for _, text := range b.takeErrors() {
		if !slices.ContainsFunc(allowed, func(part string) bool { return strings.Contains(text, part) }) {
			b.t.Errorf("console: %s", text)
		}
	}
}

// screenshot saves the page in the folder that SCREENSHOTS names, if it is set.
func (b *tab) screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		testkit.Must(b.t, err)
		testkit.Must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644))
	}
}
