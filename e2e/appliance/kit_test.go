//go:build linux

// Package appliance_test runs relayd as a Pi's owner does: from its package,
// under systemd's protocol, against a CA, and with LEDs.
package appliance_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"relayd/internal/relay"
	"relayd/internal/relay/admin"
	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/config"
	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// run runs an outside program that must succeed, and returns all that it printed.
func run(t *testing.T, argv ...string) string {
	t.Helper()
	return output(t, exec.CommandContext(t.Context(), argv[0], argv[1:]...))
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	testkit.Must(t, err)
	return string(text)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%q", part, text)
		}
	}
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// postSite offers a site of one page.
func postSite(t *testing.T, relayURL string, key did.Key, text string) testkit.Response {
	t.Helper()
	raw, err := site.Sign(key, 1_780_000_000, site.Content{Files: map[string][]byte{site.Index: []byte(text)}})
	testkit.Must(t, err)
	return testkit.HTTP(t, http.MethodPost, relayURL+"/site", raw)
}

func info(t *testing.T, relayURL string) (i api.Info) {
	t.Helper()
	testkit.Must(t, json.Unmarshal([]byte(testkit.Get(t, relayURL+"/info").Want(t, http.StatusOK).Body), &i))
	return i
}

// postCard gives key a mailbox on the relay.
func postCard(t *testing.T, relayURL string, key did.Key, c card.Card) {
	t.Helper()
	c.DID, c.Relay, c.RelayPeer = key.DID(), relayURL, info(t, relayURL).PeerID
	raw, err := card.Sign(key, 1_780_000_000, c)
	testkit.Must(t, err)
	testkit.HTTP(t, http.MethodPost, relayURL+"/card", raw).Want(t, http.StatusOK)
}

// publishStarter does what the front page tells a newcomer to, and returns the site's path.
func publishStarter(t *testing.T, user testkit.CLI, relayURL, folder string) (path string) {
	t.Helper()
	user.Run(t, "init", "--relay", relayURL)
	user.Run(t, "site", "new", folder)
	var published api.Published
	user.JSON(t, &published, "publish", folder)
	path = "/" + published.DID.ZKey() + "/"
	wantIn(t, testkit.Get(t, relayURL+path).Want(t, http.StatusOK).Body, "<h1")
	return path
}

func status(t *testing.T, data string) relay.Status {
	t.Helper()
	s, err := relay.StatusCall.Call(t.Context(), data, admin.None{})
	testkit.Must(t, err)
	return s
}

func checkNamed(report health.Report, name string) health.Check {
	for _, check := range report.Checks {
		if check.Name == name {
			return check
		}
	}
	return health.Check{}
}

// awaitCheck waits until a part of the relay in data reports detail.
func awaitCheck(t *testing.T, data, name, detail string) (check health.Check) {
	t.Helper()
	testkit.Eventually(t, "the "+name+" check says "+detail, func() bool {
		check = checkNamed(status(t, data).Report, name)
		return strings.Contains(check.Detail, detail)
	})
	return check
}

// fakePi is the sysfs of a cool, well-fed Pi whose green LED has this name.
func fakePi(t *testing.T, led string) string {
	return testkit.WriteFiles(t, t.TempDir(), map[string]string{
		"firmware/devicetree/base/model":     "Raspberry Pi Zero 2 W Rev 1.0\x00",
		"class/thermal/thermal_zone0/temp":   "48312\n",
		"class/hwmon/hwmon1/name":            "rpi_volt\n",
		"class/hwmon/hwmon1/in0_lcrit_alarm": "0\n",
		"class/leds/" + led + "/trigger":     "none timer [mmc0] heartbeat\n",
		"class/leds/" + led + "/brightness":  "0\n",
	})
}

// noBoard keeps a relay from the LEDs and the clock of the machine that runs the tests.
func noBoard(t *testing.T) testkit.CLI {
	return testkit.CLI{Env: []string{"RELAYD_SYSFS=" + t.TempDir()}}
}

// inProcess is the settings of a daemon that runs inside the test, where it
// can be given pins and a clock.
func inProcess(t *testing.T) config.Config {
	c := config.Default()
	c.Data, c.Listen, c.RateLimit, c.Board.Sysfs = testkit.ShortDir(t), testkit.FreeAddr(t), 0, t.TempDir()
	return c
}

// serve runs a started daemon until stop is called or the test ends.
func serve(t *testing.T, r *relay.Relay) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// answering runs a command with text as its standard input.
func answering(t *testing.T, cli testkit.CLI, text string, args ...string) (printed string, err error) {
	cmd := cli.Command(t, args...)
	cmd.Stdin = bytes.NewBufferString(text)
	out, err := cmd.CombinedOutput()
	return string(out), err
}
