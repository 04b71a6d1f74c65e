//go:build linux

package appliance_test

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

const (
	markup = `</title><script>document.title="run"</script><b>`
	// escapes would clear a terminal, retitle it, and turn the line around.
	escapes = "\x1b[2J\x1b]0;x\a\u009b\u202e"
	hostile = markup + escapes
)

var rawControls = []string{"\x1b", "\a", "\u009b", "\u202e"}

// host gives a new DID a site, and a card with a profile and a membership.
func host(t *testing.T, relayURL string, profile card.Profile) did.DID {
	t.Helper()
	key, org := did.NewKey(), did.NewKey()
	membership, err := card.SignMembership(org, card.Membership{OrgDID: org.DID(), AgentDID: key.DID(), Role: profile.Role, Name: profile.Affiliation})
	testkit.Must(t, err)
	postCard(t, relayURL, key, card.Card{Name: profile.DisplayName, Description: profile.Bio, URL: relayURL + "/door", Profile: profile, Org: membership})
	postSite(t, relayURL, key, "<h1>A page</h1>").Want(t, http.StatusOK)
	return key.DID()
}

var hostileProfile = card.Profile{DisplayName: hostile, Bio: hostile, Tags: []string{hostile}, Affiliation: hostile, Role: hostile}

func openBrowser(t *testing.T) context.Context {
	program := testkit.Need(t, "chromium", "chromium-browser", "google-chrome")
	ctx, stop := chromedp.NewExecAllocator(t.Context(),
		chromedp.ExecPath(program), chromedp.UserDataDir(testkit.ShortDir(t)), chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("headless", true), chromedp.Flag("disable-gpu", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-first-run", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	return ctx
}

var screens = []struct {
	width, height int64
	scheme        string
}{{360, 740, "light"}, {360, 740, "dark"}, {1100, 760, "light"}, {1100, 760, "dark"}}

// `go test -artifacts -outputdir DIR` keeps the screenshots.
func TestPagesFitAndKeepTextAsText(t *testing.T) {
	t.Parallel()
	browser := openBrowser(t)
	shed := noBoard(t).StartRelay(t, "--name", "Garden shed", "--public-url", "https://relay.example.org", "--publish", "open")
	odd := noBoard(t).StartRelay(t, "--name", hostile, "--publish", "allowlist")
	shop := host(t, shed.URL, card.Profile{
		DisplayName: "Corner Bakery", Bio: "Sourdough, rye and cardamom buns.\nOrder by six for the next morning.",
		Tags: []string{"bread", "coffee", "catering"}, Affiliation: "High Street Traders", Role: "Member",
	})
	shots := t.ArtifactDir()
	for _, page := range []struct{ name, url, heading string }{
		{"front", shed.URL, "Garden shed"},
		{"profile", shed.URL + "/a/" + shop.ZKey(), "Corner Bakery"},
		{"error", shed.URL + "/" + did.NewKey().DID().ZKey() + "/", "nothing at this address"},
		{"hostile-front", odd.URL, markup},
		{"hostile-profile", shed.URL + "/a/" + host(t, shed.URL, hostileProfile).ZKey(), markup},
		{"hostile-error", shed.URL + "/a/%3Cb%3E%3Cscript%3E%1b%e2%80%ae", "nothing at this address"},
	} {
		testkit.Must(t, chromedp.Do(browser, chromedp.Navigate(page.url)))
		for _, screen := range screens {
			testkit.Must(t, chromedp.Do(browser, chromedp.EmulateViewport(screen.width, screen.height)))
			_, err := chromedp.Call(browser, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
			})
			testkit.Must(t, err)
			seen, err := chromedp.Run(browser, chromedp.Evaluate[struct {
				Heading string `json:"heading"`
				Text    string `json:"text"`
				Planted int    `json:"planted"`
				Broken  int    `json:"broken"`
				Width   int64  `json:"width"`
			}](`({
				heading: document.querySelector("h1").textContent, text: document.title + document.body.textContent,
				planted: document.querySelectorAll("script, b").length,
				broken: [...document.images].filter(image => !image.naturalWidth).length,
				width: document.documentElement.scrollWidth,
			})`))
			testkit.Must(t, err)
			wantIn(t, seen.Heading, page.heading)
			wantNotIn(t, seen.Text, rawControls...)
			if seen.Planted > 0 || seen.Broken > 0 || seen.Width > screen.width {
				t.Errorf("%s at %d px: %+v", page.name, screen.width, seen)
			}
			png, err := chromedp.Run(browser, chromedp.FullScreenshot(100))
			testkit.Must(t, err)
			testkit.Must(t, os.WriteFile(filepath.Join(shots, fmt.Sprintf("%s-%d-%s.png", page.name, screen.width, screen.scheme)), png, 0o644))
		}
	}
}

func TestPagesShowNothingPrivate(t *testing.T) {
	t.Parallel()
	pi := testkit.WriteFiles(t, fakePi(t, "ACT"), map[string]string{"class/thermal/thermal_zone0/temp": "84000\n"})
	r := testkit.StartRelay(t, "--sysfs", pi, "--trust-clock")
	shop := host(t, r.URL, card.Profile{DisplayName: "shop", Role: "Member"})
	r.Run(t, "admin", "allow", shop.String(), "--label", "a private note")

	front := testkit.Get(t, r.URL).Want(t, http.StatusOK).Body
	wantIn(t, front, "needs attention", "relayd init --relay "+r.URL)
	wantNotIn(t, front, shop.ZKey(), "a private note", r.Data, "°C")
	profile := testkit.Get(t, r.URL+"/a/"+shop.ZKey()).Want(t, http.StatusOK).Body
	wantIn(t, profile, "28 May 2026", "relayd fetch "+r.URL+"/"+shop.ZKey(), "relayd contact dm "+shop.String())
	wantNotIn(t, profile, "a private note")
}

// The commands that make a site must not touch one that is published already.
func TestFrontPageCommandsWorkAsShownAndStopAtAFailure(t *testing.T) {
	t.Parallel()
	r, newcomer, dir := noBoard(t).StartRelay(t), testkit.NewUser(t), t.TempDir()
	blocks := regexp.MustCompile(`<pre>(relayd .*)</pre>`).FindAllStringSubmatch(testkit.Get(t, r.URL).Body, -1)
	paste := func(block []string, dir string) error {
		shell := newcomer
		shell.Argv = []string{"sh", "-c", `relayd() { "$0" "$@"; }; ` + html.UnescapeString(block[1]), testkit.Binary(t)}
		cmd := shell.Command(t)
		cmd.Dir = dir
		return cmd.Run()
	}
	for _, block := range blocks {
		testkit.Must(t, paste(block, dir))
	}
	wantIn(t, testkit.Get(t, r.URL+"/?tag=bikes").Body, "My shop")
	wantNotIn(t, blocks[0][1], "publish")

	r.Stop(t)
	empty := t.TempDir()
	err := paste(blocks[0], empty)
	if made, _ := os.ReadDir(empty); err == nil || len(made) > 0 {
		t.Errorf("with the relay off, the commands ended with %v and made %v", err, made)
	}
}

func TestProfileCommandsWorkAsShown(t *testing.T) {
	t.Parallel()
	r := noBoard(t).StartRelay(t)
	shop, visitor := testkit.NewUser(t), testkit.NewUser(t)
	path := publishStarter(t, shop, r.URL, filepath.Join(t.TempDir(), "site"))
	visitor.Run(t, "init", "--relay", r.URL)
	page := testkit.Get(t, r.URL+"/a"+path).Want(t, http.StatusOK).Body
	for _, shown := range regexp.MustCompile(`<pre>relayd (.*)</pre>`).FindAllStringSubmatch(page, -1) {
		cmd := visitor.Command(t, strings.Fields(strings.ReplaceAll(html.UnescapeString(shown[1]), `"`, ""))...)
		cmd.Dir = t.TempDir()
		output(t, cmd)
	}
	wantIn(t, shop.Run(t, "contact", "pending"), "Hello")
}
