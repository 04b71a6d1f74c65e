package store

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// allocate claims disk blocks for a file without writing them.
func allocate(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(syscall.Fallocate(int(f.Fd()), 0, 0, size), f.Close(), GiveToOwnerOf(filepath.Dir(path), path))
}

// diskHas reports whether this user may write size more bytes to the disk that
// holds path. If that is unknown, the write itself will tell.
func diskHas(path string, size int64) bool {
	var disk syscall.Statfs_t
	if syscall.Statfs(path, &disk) != nil || disk.Blocks == 0 {
		return true
	}
	return disk.Bavail*uint64(disk.Frsize) >= uint64(size)
}

// GiveToOwnerOf lets the service use what root made for its folder, dir.
func GiveToOwnerOf(dir, path string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
