//go:build !linux

package health

// KernelSynchronized is true: these systems run on machines with a clock battery.
func KernelSynchronized() bool { return true }

// spaceOf is unknown here; a full disk still shows when a write is refused.
func spaceOf(string) (diskSpace, bool) { return diskSpace{}, false }
