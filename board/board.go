// Package board is the hardware of a Raspberry Pi: its sensors, read through
// a [Board], and its LEDs, driven by a [Panel]. All of it is optional, so the
// package also runs on a machine that has none.
package board

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Board is a machine as sysfs shows it.
type Board struct {
	// Sys is where sysfs is mounted, normally /sys.
	Sys string
}

// Model names a single-board computer, and is empty on any other machine.
func (b Board) Model() string {
	return attribute(b.Sys, "firmware/devicetree/base/model")
}

// Temperature is the processor's, in degrees Celsius.
func (b Board) Temperature() (celsius float64, ok bool) {
	milli, err := strconv.Atoi(attribute(b.Sys, "class/thermal/thermal_zone0/temp"))
	return float64(milli) / 1000, err == nil
}

// UnderVoltage reports whether the supply has just dipped. The kernel clears
// the alarm every two seconds, so ask more often than that.
func (b Board) UnderVoltage() (low, ok bool) {
	monitors := filepath.Join(b.Sys, "class/hwmon")
	entries, _ := os.ReadDir(monitors) // Without the folder there is no sensor.
	for _, entry := range entries {
		if attribute(monitors, entry.Name(), "name") == "rpi_volt" {
			alarm := attribute(monitors, entry.Name(), "in0_lcrit_alarm")
			return alarm == "1", alarm != ""
		}
	}
	return false, false
}

// attribute is the text of a sysfs file, or empty if it cannot be read.
func attribute(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.Trim(string(text), "\x00\n ")
}
