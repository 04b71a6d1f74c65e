//go:build linux

package visit_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"relayd/internal/testkit"
)

const demoEnd = `The visitor's inbox has "Yes, until noon."`

func TestTheDemoWalksTheFunnel(t *testing.T) {
	t.Parallel()
	needChromium(t)
	cli, dir := withTemp(t, patient(testkit.CLI{}))
	stdout, stderr, err := cli.Try(t, "demo", "--exit")
	if err != nil || stderr != "" {
		t.Fatalf("%v\n%s%s", err, stdout, stderr)
	}
	wantText(t, stdout, "about, contact_on_muretai", "handoff is verified", `reads "Do you have rye today?"`, demoEnd)
	wantNoTrace(t, dir)
}

func TestTheDemoWithoutChromium(t *testing.T) {
	t.Parallel()
	argv := []string{testkit.Binary(t), "demo"}
	if testkit.Long() { // The script links a binary of its own.
		argv = []string{filepath.Join(testkit.Root(t), "scripts/demo")}
	}
	dir := filepath.Join(testkit.ShortDir(t), "it's mine")
	testkit.Must(t, os.Mkdir(dir, 0o700))
	script := testkit.CLI{
		Argv: argv,
		Env:  []string{"TMPDIR=" + dir, "GOTMPDIR=" + t.TempDir(), "RELAYD_CHROMIUM=/no/such/browser"},
	}.Command(t)
	script.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// A terminal sends Ctrl-C to the whole group.
	script.Cancel = func() error { return syscall.Kill(-script.Process.Pid, syscall.SIGINT) }
	demo := testkit.Start(t, script)
	demo.WaitFor(t, "Three relays")
	demo.WaitFor(t, "Press Ctrl-C")
	wantText(t, demo.Log(), "skipped   listing the page's tools", "need Chromium", demoEnd)

	urls := regexp.MustCompile(`http://\S+/z6Mk\w+/`).FindAllString(demo.Log(), 2)
	if len(urls) != 2 || urls[0] == urls[1] {
		t.Fatalf("the site's addresses are %q", urls)
	}
	for _, url := range urls {
		wantText(t, testkit.Get(t, url).Want(t, http.StatusOK).Body, "Corner Bakery")
	}
	_, suggested, _ := strings.Cut(demo.Log(), "In another terminal:\n")
	suggested, _, _ = strings.Cut(suggested, "\n\n")
	shell := testkit.CLI{Argv: []string{"sh", "-ec"}}
	// publish prints the site's origin as its result, and its path in a note.
	wantText(t, shell.Run(t, "exec 2>&1\n"+suggested), "Signed by", `Corner Bakery has your message: "Hello again"`, strings.TrimSuffix(urls[0], "/"))

	testkit.Must(t, script.Cancel())
	testkit.Eventually(t, "the demo ends", demo.Exited)
	if !script.ProcessState.Success() {
		t.Fatal(script.ProcessState)
	}
	wantNoTrace(t, dir)
}
