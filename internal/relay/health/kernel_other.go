//go:build !linux

package health

// KernelSynchronized is true: these systems run on machines with a clock battery.
func KernelSynchronized() bool { return true }
