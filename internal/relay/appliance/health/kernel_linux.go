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

func spaceOf(dir string) (diskSpace, bool) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return diskSpace{}, false
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(fs.Frsize)) }
	return diskSpace{free: bytes(fs.Bavail), total: bytes(fs.Blocks), readOnly: fs.Flags&unix.ST_RDONLY != 0}, true
}
