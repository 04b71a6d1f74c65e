package board

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"periph.io/x/conn/v3/driver/driverreg"
	"periph.io/x/conn/v3/gpio"
	"periph.io/x/conn/v3/gpio/gpioreg"
	"periph.io/x/conn/v3/gpio/gpiotest"
)

func fakeBoard(t *testing.T, files map[string]string) Board {
	t.Helper()
	b := Board{Sys: t.TempDir()}
	for name, text := range files {
		path := filepath.Join(b.Sys, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func fakePin(t *testing.T, name string) *gpiotest.Pin {
	t.Helper()
	pin := &gpiotest.Pin{N: name}
	if err := gpioreg.Register(pin); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gpioreg.Unregister(name) })
	return pin
}

func TestSensors(t *testing.T) {
	pi := fakeBoard(t, map[string]string{
		"firmware/devicetree/base/model":     "Raspberry Pi Zero 2 W Rev 1.0\x00",
		"class/thermal/thermal_zone0/temp":   "48312\n",
		"class/hwmon/hwmon0/name":            "cpu_thermal\n",
		"class/hwmon/hwmon1/name":            "rpi_volt\n",
		"class/hwmon/hwmon1/in0_lcrit_alarm": "1\n",
	})
	if got := pi.Model(); got != "Raspberry Pi Zero 2 W Rev 1.0" {
		t.Errorf("model %q", got)
	}
	if celsius, ok := pi.Temperature(); !ok || celsius != 48.312 {
		t.Errorf("temperature %v, %v", celsius, ok)
	}
	if low, ok := pi.UnderVoltage(); !ok || !low {
		t.Errorf("under-voltage %v, %v", low, ok)
	}
	bare := fakeBoard(t, nil)
	_, hasTemperature := bare.Temperature()
	_, hasVoltage := bare.UnderVoltage()
	if bare.Model() != "" || hasTemperature || hasVoltage {
		t.Error("a machine without sensors reports some")
	}
}

func TestPanel(t *testing.T) {
	if _, err := driverreg.Init(); err != nil {
		t.Fatal(err)
	}
	for _, layout := range []string{"ACT", "led0"} {
		t.Run(layout, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { testPanel(t, layout) }) })
	}
}

func testPanel(t *testing.T, layout string) {
	dir := "class/leds/" + layout
	b := fakeBoard(t, map[string]string{dir + "/trigger": "none timer [mmc0] heartbeat\n", dir + "/brightness": "0\n"})
	status, mesh, activity := fakePin(t, "GPIO917"), fakePin(t, "GPIO927"), fakePin(t, "GPIO922")
	panel := b.OpenPanel(Wiring{Status: "GPIO917", Mesh: " gpio 927", Activity: "922", Onboard: true}, slog.New(slog.DiscardHandler))
	if got := attribute(b.Sys, dir, "trigger"); got != "none" {
		t.Fatalf("trigger %q while in use", got)
	}

	var display atomic.Pointer[Display]
	var traffic atomic.Uint64
	display.Store(&Display{Status: Dark, Mesh: Dark})
	ctx, stop := context.WithCancel(t.Context())
	go panel.Run(ctx, func() Display {
		d := *display.Load()
		d.Traffic = traffic.Load()
		return d
	})
	time.Sleep(2*time.Second - Tick/2)

	// watch gives two seconds of the status, mesh, activity and on-board LEDs.
	watch := func(d Display, requests uint64) (seen [4]Pattern) {
		display.Store(&d)
		for range 20 {
			traffic.Add(requests)
			time.Sleep(Tick)
			onboard := gpio.Level(attribute(b.Sys, dir, "brightness") == "1")
			for i, level := range []gpio.Level{status.Read(), mesh.Read(), activity.Read(), onboard} {
				seen[i] += map[gpio.Level]Pattern{gpio.High: Steady, gpio.Low: Dark}[level]
			}
		}
		return seen
	}
	fill := func(p Pattern) Pattern { return Pattern(strings.Repeat(string(p), 20/len(p))) }
	for _, p := range []Pattern{Steady, FastBlink, SlowBlink, TwoFlashes, ThreeFlashes} {
		if got, want := watch(Display{Status: p, Mesh: SlowBlink}, 0), [4]Pattern{fill(p), SlowBlink, fill(Dark), fill(p)}; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := watch(Display{Status: TwoFlashes, Mesh: Dark}, 5); got[2] != fill("#.") || got[3] != TwoFlashes {
		t.Errorf("traffic during a warning shows %q", got)
	}
	if got := watch(Display{Status: Steady, Mesh: Steady}, 5); got[0] != fill(Steady) || got[3] != fill(".#########") {
		t.Errorf("traffic while healthy shows %q", got)
	}

	stop()
	synctest.Wait()
	if got := attribute(b.Sys, dir, "trigger"); got != "mmc0" {
		t.Errorf("trigger %q after the end", got)
	}
	if status.Read() != gpio.Low || status.Pull() != gpio.PullDown {
		t.Error("the status pin is still driven")
	}
}

func TestMissingHardwareIsOneLine(t *testing.T) {
	for want, wiring := range map[string]Wiring{
		"no status LEDs": {Onboard: true},
		"GPIO998":        {Status: "GPIO998", Mesh: "GPIO999", Onboard: true},
	} {
		var log bytes.Buffer
		panel := fakeBoard(t, nil).OpenPanel(wiring, slog.New(slog.NewTextHandler(&log, nil)))
		panel.Run(t.Context(), nil)
		if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), want) {
			t.Errorf("want one line with %q, got %q", want, &log)
		}
	}
}
