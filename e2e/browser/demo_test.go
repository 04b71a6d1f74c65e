//go:build linux

package browser_test

import (
	"regexp"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/browsertest"
)

// The demo's relays have the default rate limits, which the other tests turn off.
func TestTheDemoEndsWithLinksThatWork(t *testing.T) {
	t.Parallel()
	b := browsertest.Open(t, browsertest.Chromium, browsertest.Options{})
	cli := testkit.CLI{Env: []string{"TMPDIR=" + testkit.ShortDir(t), "RELAYD_CHROMIUM=/no/such/browser"}}
	demo := testkit.Start(t, cli.Command(t, "demo"))
	demo.WaitFor(t, "Press Ctrl-C")

	b.Go(regexp.MustCompile(`http://\S+/a/\S+`).FindString(demo.Log()))
	b.Type(".composer [name=name]", "Ana")
	send(b, "Any spelt?")
	wantThread(b, "Any spelt? [Delivered]", `Corner Bakery has your message: "Any spelt?"`)

	linkDevice(b, regexp.MustCompile(`http://\S+/inbox#\S+`).FindString(demo.Log()))
	b.WaitFor("Yes, until noon.")
	b.Click("a", "Ana")
	b.WaitFor("Any spelt?")
}
