//go:build linux

package appliance_test

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"periph.io/x/conn/v3/gpio"
	"periph.io/x/conn/v3/gpio/gpioreg"
	"periph.io/x/conn/v3/gpio/gpiotest"

	"relayd/board"
	"relayd/internal/relay"
	"relayd/internal/relay/config"
	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

// documented reads a state's rhythm from the manual's table.
func documented(t *testing.T, state string) string {
	t.Helper()
	row := regexp.MustCompile(`(?m)^\| ` + state + " \\| `([#.]{20})`").FindStringSubmatch(read(t, testkit.Root(t), "docs/pi.md"))
	if row == nil {
		t.Fatalf("docs/pi.md has no pattern for %q", state)
	}
	return row[1]
}

// An eye watches one LED, and writes down what it sees as the manual does.
type eye struct {
	name string
	mu   sync.Mutex
	// past is every finished stretch of light or dark.
	past  string
	lit   bool
	since time.Time
}

func watch(t *testing.T, name string, look func() (lit, ok bool)) *eye {
	e := &eye{name: name, since: time.Now()}
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(board.Tick / 10) {
			if lit, ok := look(); ok {
				e.note(lit)
			}
		}
	}()
	return e
}

// watchFile watches the green LED of a fake sysfs.
func watchFile(t *testing.T, brightness string) *eye {
	return watch(t, "on-board", func() (bool, bool) {
		text, _ := os.ReadFile(brightness)
		return string(text) == "1", len(text) > 0 // Unlike sysfs, a file is empty for a moment as it is written.
	})
}

func (e *eye) note(lit bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if lit != e.lit {
		e.past += e.stretch()
		e.lit, e.since = lit, time.Now()
	}
}

func (e *eye) stretch() string {
	mark := "."
	if e.lit {
		mark = "#"
	}
	return strings.Repeat(mark, max(1, int(time.Since(e.since).Round(board.Tick)/board.Tick)))
}

// forget starts a new record.
func (e *eye) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.past, e.since = "", time.Now()
}

// record is all that the eye has seen.
func (e *eye) record() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.past + e.stretch()
}

func (e *eye) saw(rhythm string) bool { return strings.Contains(e.record(), rhythm) }

// await waits until each eye has seen a rhythm, from now on. A busy machine
// blurs some of its repeats, which only makes that take longer.
func await(t *testing.T, rhythm string, meanwhile func(), eyes ...*eye) {
	t.Helper()
	for _, e := range eyes {
		e.forget()
	}
	for _, e := range eyes {
		testkit.Eventually(t, "the "+e.name+" LED shows "+rhythm, func() bool {
			meanwhile()
			return e.saw(rhythm)
		})
	}
}

// A wiredPi has three LEDs on pins, and its own.
type wiredPi struct {
	config                          config.Config
	pins                            []*gpiotest.Pin
	ledFolder                       string
	status, mesh, activity, onboard *eye
}

func wirePi(t *testing.T, layout string, firstPin int) *wiredPi {
	pi := &wiredPi{config: inProcess(t)}
	pin := func(role string) (string, *eye) {
		p := &gpiotest.Pin{N: fmt.Sprint("GPIO", firstPin+len(pi.pins))}
		testkit.Must(t, gpioreg.Register(p))
		t.Cleanup(func() { _ = gpioreg.Unregister(p.N) })
		pi.pins = append(pi.pins, p)
		return p.N, watch(t, role, func() (bool, bool) { return p.Read() == gpio.High, true })
	}
	b := &pi.config.Board
	b.StatusLED, pi.status = pin("status")
	b.MeshLED, pi.mesh = pin("mesh")
	b.ActivityLED, pi.activity = pin("activity")
	b.Sysfs, b.TrustClock = fakePi(t, layout), true
	pi.ledFolder = filepath.Join(b.Sysfs, "class/leds", layout)
	pi.onboard = watchFile(t, filepath.Join(pi.ledFolder, "brightness"))
	return pi
}

// shows waits for a state's pattern, and the start of its repeat, on both LEDs that show the state.
func (pi *wiredPi) shows(t *testing.T, state string) {
	t.Helper()
	await(t, documented(t, state)+"#", idle, pi.status, pi.onboard)
}

func (pi *wiredPi) wantReleased(t *testing.T) {
	t.Helper()
	if got := read(t, pi.ledFolder, "trigger"); got != "mmc0" {
		t.Errorf("the trigger is %q after the end", got)
	}
	for _, p := range pi.pins {
		if p.Read() != gpio.Low || p.Pull() != gpio.PullDown {
			t.Errorf("%s is still driven", p.N)
		}
	}
}

func idle() {}

func TestLightsFollowTheDaemon(t *testing.T) {
	t.Parallel()
	for i, layout := range []string{"ACT", "led0"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			testkit.NeedRoot(t)
			peer := noBoard(t).StartRelay(t, "--mesh-listen", "/ip4/127.0.0.1/tcp/0")
			pi := wirePi(t, layout, 900+10*i)
			card := pi.config.Data
			testkit.Must(t, syscall.Mount("tmpfs", card, "tmpfs", 0, "size=16m"))
			t.Cleanup(func() { _ = syscall.Unmount(card, syscall.MNT_DETACH) })
			pi.config.Mesh.Peers = info(t, peer.URL).Addrs[:1]

			r, err := relay.Start(pi.config, slog.New(slog.DiscardHandler))
			testkit.Must(t, err)
			pi.shows(t, "Starting")
			stop := serve(t, r)
			await(t, documented(t, "Healthy"), idle, pi.status, pi.onboard, pi.mesh)

			request := func() { testkit.Get(t, r.URL()+"/health") }
			await(t, ".#.#.", request, pi.activity)
			await(t, "####.####", request, pi.onboard)

			peer.Kill()
			await(t, documented(t, "No peers")+"#", idle, pi.status, pi.onboard, pi.mesh)

			if os.WriteFile(filepath.Join(card, "filler"), make([]byte, 16<<20), 0o600) == nil {
				t.Fatal("the disk did not fill")
			}
			postSite(t, r.URL(), did.NewKey(), strings.Repeat("x", 200<<10)).Want(t, http.StatusInsufficientStorage)
			pi.shows(t, "Needs attention")

			stop()
			pi.wantReleased(t)
		})
	}
}

func TestLightsShowAFailedStart(t *testing.T) {
	t.Parallel()
	pi := wirePi(t, "ACT", 950)
	taken, err := net.Listen("tcp", pi.config.Listen)
	testkit.Must(t, err)
	defer taken.Close()
	// As systemd does, start it again and again.
	testkit.Eventually(t, "the LEDs show the failure", func() bool {
		if _, err := relay.Start(pi.config, slog.New(slog.DiscardHandler)); err == nil {
			t.Fatal("the relay started on a port that is taken")
		}
		failed := documented(t, "Failed") + "#"
		return pi.status.saw(failed) && pi.onboard.saw(failed)
	})
	pi.wantReleased(t)
}
