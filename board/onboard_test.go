package board

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

const (
	modelFile = "firmware/devicetree/base/model"
	actFolder = "class/leds/ACT"
)

func showSteady(t *testing.T, b Board) {
	panel := b.OpenPanel(Wiring{Onboard: true}, slog.New(slog.DiscardHandler))
	go panel.Run(t.Context(), func() Display { return Display{Status: Steady, Mesh: Dark} })
	t.Cleanup(synctest.Wait) // The panel writes as it ends.
	synctest.Wait()
}

func TestTheBrightnessThatLightsTheGreenLED(t *testing.T) {
	const activeLow, activeHigh = "\x00\x00\x00\x2a\x00\x00\x00\x09\x00\x00\x00\x01", "\x00\x00\x00\x2a\x00\x00\x00\x09\x00\x00\x00\x00"
	for _, c := range []struct{ model, pin, want string }{
		{"Raspberry Pi 5 Model B Rev 1.0", activeLow, "0"},
		{"Raspberry Pi 5 Model B Rev 1.0", activeHigh, "1"},
		{"Raspberry Pi 500 Rev 1.0", activeLow, "1"},
		{"Raspberry Pi Zero 2 W Rev 1.0", activeLow, "1"},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := fakeBoard(t, map[string]string{
				modelFile: c.model + "\x00", "firmware/devicetree/base/leds/led-act/gpios": c.pin,
				actFolder + "/trigger": "none [mmc0]\n", actFolder + "/brightness": "255\n",
			})
			showSteady(t, b)
			if got := attribute(b.Sys, actFolder, "brightness"); got != c.want {
				t.Errorf("%s with pin %x: brightness %s, want %s", c.model, c.pin, got, c.want)
			}
		})
	}
}

func TestAGreenLEDThatAppearsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := fakeBoard(t, map[string]string{modelFile: "Raspberry Pi 3 Model B\x00"})
		showSteady(t, b)
		time.Sleep(time.Minute + Tick/2)
		driver := fakeBoard(t, map[string]string{actFolder + "/trigger": "none [heartbeat]\n", actFolder + "/brightness": "0\n"})
		if err := os.Rename(filepath.Join(driver.Sys, "class"), filepath.Join(b.Sys, "class")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		if trigger, brightness := attribute(b.Sys, actFolder, "trigger"), attribute(b.Sys, actFolder, "brightness"); trigger != "none" || brightness != "1" {
			t.Errorf("trigger %q, brightness %q", trigger, brightness)
		}
	})
}
