package board

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"periph.io/x/conn/v3/gpio"
	"periph.io/x/conn/v3/gpio/gpioreg"

	// Import only the character-device driver: host.Init would also load one that
	// assumes a Pi 4's registers.
	_ "periph.io/x/host/v3/gpioioctl"
)

type led interface {
	set(on bool) error
	// release leaves the hardware as it was found.
	release() error
}

// pinLED is an LED between a GPIO pin and ground.
type pinLED struct{ pin gpio.PinIO }

// openPin finds a line by its name, since chip numbers differ between kernels.
func openPin(name string) (led, error) {
	if err := findPins(); err != nil {
		return nil, err
	}
	name = strings.ToUpper(strings.ReplaceAll(name, " ", ""))
	if _, err := strconv.Atoi(name); err == nil {
		name = "GPIO" + name
	}
	pin := gpioreg.ByName(name)
	if pin == nil {
		return nil, fmt.Errorf("no pin is named %q; `gpioinfo` lists them, and relayd's user must be in the group gpio", name)
	}
	if err := pin.Out(gpio.Low); err != nil {
		return nil, fmt.Errorf("%s: %w; another program may hold it", name, err)
	}
	return pinLED{pin}, nil
}

func (l pinLED) set(on bool) error { return l.pin.Out(gpio.Level(on)) }

func (l pinLED) release() error {
	err := errors.Join(l.pin.Out(gpio.Low), l.pin.In(gpio.PullDown, gpio.NoEdge))
	if line, ok := l.pin.(interface{ Close() }); ok {
		line.Close()
	}
	return err
}

// onboardLED is the green LED. periph's sysfs driver cannot set its trigger,
// which would go on blinking it for the SD card.
type onboardLED struct {
	dir, trigger, brightness string
	// inverted is set if the LED is lit at brightness 0.
	inverted bool
}

// openOnboard returns nil on a machine without that LED. The red one is left
// to the firmware, which shows under-voltage with it.
func (b Board) openOnboard() (led, error) {
	for _, name := range []string{"ACT", "led0"} {
		dir := filepath.Join(b.Sys, "class/leds", name)
		// The file lists every trigger, with the current one in brackets.
		_, rest, found := strings.Cut(attribute(dir, "trigger"), "[")
		if !found {
			continue
		}
		trigger, _, _ := strings.Cut(rest, "]")
		l := onboardLED{dir: dir, trigger: trigger, brightness: attribute(dir, "brightness"), inverted: b.onboardIsInverted()}
		if err := l.write("trigger", "none"); err != nil {
			return nil, fmt.Errorf("%w; relayd.service grants access to it", err)
		}
		return l, nil
	}
	return nil, nil
}

// onboardIsInverted is true on a Pi 5, whose device tree calls the LED active-low
// though it is not, unless the owner has set dtparam=act_led_activelow=off.
func (b Board) onboardIsInverted() bool {
	if !strings.HasPrefix(b.Model(), "Raspberry Pi 5 ") {
		return false
	}
	// The property's last cell holds the pin's flags, in which bit 0 is active-low.
	pin, _ := os.ReadFile(filepath.Join(b.Sys, "firmware/devicetree/base/leds/led-act/gpios"))
	return len(pin) == 0 || pin[len(pin)-1]&1 == 1
}

func (l onboardLED) write(name, value string) error {
	return os.WriteFile(filepath.Join(l.dir, name), []byte(value), 0o644)
}

func (l onboardLED) set(on bool) error {
	if on != l.inverted {
		return l.write("brightness", "1")
	}
	return l.write("brightness", "0")
}

// release sets the trigger last, because a brightness of 0 clears it.
func (l onboardLED) release() error {
	return errors.Join(l.write("brightness", l.brightness), l.write("trigger", l.trigger))
}
