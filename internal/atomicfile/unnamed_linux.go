package atomicfile

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed opens a file in dir that has no name until link gives it one, as
// open(2) describes under O_TMPFILE. It returns nil where that cannot be done,
// as on a FAT stick.
func createUnnamed(dir string) (file *os.File, link func(path string) error) {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, nil
	}
	self := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	if _, err := os.Stat(self); err != nil {
		_ = file.Close() // Nothing was written.
		return nil, nil
	}
	return file, func(path string) error {
		err := unix.Linkat(unix.AT_FDCWD, self, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
		return errors.Join(os.NewSyscallError("linkat", err), file.Sync()) // The count of links must last too.
	}
}
