package health

import (
	"sync/atomic"
	"time"

	"relayd/board"
)

// earliest is before any release, so a clock behind it was never set.
var earliest = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// A Clock says whether the time of day can be believed. It is safe for
// concurrent use.
type Clock struct {
	// Now is normally [time.Now].
	Now func() time.Time
	// Synchronized, normally [KernelSynchronized], reports whether the network has
	// set the clock. A machine without a clock battery needs it, since that boots
	// with a plausible but old time. With nil, any plausible time is believed.
	Synchronized func() bool

	wasSet atomic.Bool
}

// ClockOf returns a machine's clock. A single-board computer is taken to have
// no battery, unless its owner says so.
func ClockOf(b board.Board, hasBattery bool) *Clock {
	if hasBattery || b.Model() == "" {
		return &Clock{Now: time.Now}
	}
	return &Clock{Now: time.Now, Synchronized: KernelSynchronized}
}

// Trusted reports whether certificates may be ordered and mail may expire.
// A clock that was set once stays good when the time server goes away.
func (c *Clock) Trusted() bool {
	if c.Now().Before(earliest) {
		return false
	}
	if !c.wasSet.Load() && (c.Synchronized == nil || c.Synchronized()) {
		c.wasSet.Store(true)
	}
	return c.wasSet.Load()
}

// Check is the clock's [Probe].
func (c *Clock) Check() Check {
	now := c.Now().UTC().Format("2006-01-02 15:04 UTC")
	if c.Trusted() {
		return Check{Name: "clock", Level: OK, Detail: now}
	}
	return Check{"clock", Warning, "not set from the network (it says " + now + "); no mail expires and no certificate is ordered",
		"Connect the network and run `sudo timedatectl set-ntp true`. With a clock battery and no network, set trust_clock = true."}
}
