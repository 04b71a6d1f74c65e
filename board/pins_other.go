//go:build !linux

package board

// findPins has nothing to find: only Linux has the GPIO character device.
func findPins() error { return nil }
