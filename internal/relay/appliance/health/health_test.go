package health

import (
	"bytes"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"relayd/board"
	"relayd/internal/testkit"
)

func TestSummarize(t *testing.T) {
	disk, store := Check{Name: "disk", Level: Warning}, Check{Name: "store", Level: Failure}
	for _, c := range []struct {
		want   State
		checks []Check
	}{
		{Healthy, []Check{Mesh(2)}},
		{NoPeers, []Check{Mesh(0)}},
		{Attention, []Check{Mesh(0), disk}},
		{Attention, []Check{disk, Mesh(0)}},
		{Failed, []Check{disk, store, Mesh(0)}},
	} {
		if got := Summarize(c.checks).State; got != c.want {
			t.Errorf("%v: %s, want %s", c.checks, got, c.want)
		}
	}
}

func TestMonitorLogsChangesAndNoticesAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Monitor
		after := func(d time.Duration, want State) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := m.Report().State; got != want {
				t.Errorf("%s, want %s", got, want)
			}
		}
		after(0, Starting)
		var peers atomic.Int32
		var hang atomic.Bool
		var log bytes.Buffer
		m.Start(t.Context(), slog.New(slog.NewTextHandler(&log, nil)), func() Check {
			if hang.Load() {
				<-t.Context().Done()
			}
			return Mesh(int(peers.Load()))
		})
		after(5*time.Second, NoPeers)
		peers.Store(1)
		after(time.Minute, Healthy)
		if log.Len() > 0 {
			t.Errorf("the time that it takes to connect was logged:\n%s", &log)
		}
		peers.Store(0)
		after(time.Minute, NoPeers)
		peers.Store(1)
		after(time.Minute, Healthy)
		if strings.Count(log.String(), "\n") != 2 {
			t.Errorf("want a line for each change:\n%s", &log)
		}
		hang.Store(true)
		after(time.Minute, Failed)
	})
}

func TestClock(t *testing.T) {
	now, synchronized := time.Unix(0, 0), false
	battery := Clock{Now: func() time.Time { return now }}
	pi := Clock{Now: battery.Now, Synchronized: func() bool { return synchronized }}
	want := func(when string, onBattery, onPi bool) {
		t.Helper()
		if battery.Trusted() != onBattery || pi.Trusted() != onPi || (pi.Check().Level == OK) != onPi {
			t.Errorf("%s: trusted with a battery %v, without %v", when, battery.Trusted(), pi.Trusted())
		}
	}
	want("in 1970", false, false)
	now = earliest.AddDate(1, 0, 0)
	want("at the time saved before the last shutdown", true, false)
	synchronized = true
	want("after NTP", true, true)
	synchronized = false
	want("after the time server went away", true, true)
	now = time.Unix(0, 0)
	want("back in 1970", false, false)
}

func TestSensorsHoldTheirWarnings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pi := board.Board{Sys: t.TempDir()}
		temperature, power := Temperature(pi), Power(pi)
		if temperature() != (Check{}) || power() != (Check{}) {
			t.Error("missing sensors are reported")
		}
		for i, step := range []struct {
			milli, alarm string
			want         Level
		}{{"79000", "0", OK}, {"81000", "1", Warning}, {"78000", "0", Warning}, {"70000", "0", OK}} {
			testkit.WriteFiles(t, pi.Sys, map[string]string{
				"firmware/devicetree/base/model":     "Raspberry Pi 4",
				"class/thermal/thermal_zone0/temp":   step.milli,
				"class/hwmon/hwmon1/name":            "rpi_volt",
				"class/hwmon/hwmon1/in0_lcrit_alarm": step.alarm,
			})
			if hot, low := temperature(), power(); hot.Level != step.want || low.Level != step.want {
				t.Errorf("step %d: %v, %v", i, hot, low)
			}
			time.Sleep(6 * time.Minute)
		}
	})
}
