package health

import "golang.org/x/sys/unix"

// KernelSynchronized reports whether any NTP client has set the clock.
func KernelSynchronized() bool {
	// The kernel's estimate of its error, in microseconds, stays at this
	// ceiling until a client reports. timedatectl judges by it too.
	const unknown = 16_000_000
	var state unix.Timex
	_, err := unix.Adjtimex(&state)
	return err == nil && state.Maxerror < unknown
}
