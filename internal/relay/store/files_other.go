//go:build !linux

package store

import "errors"

// allocate is unsupported: only Linux keeps a reserve.
func allocate(string, int64) error { return errors.ErrUnsupported }

// diskHas leaves it to the write itself to find a full disk.
func diskHas(string, int64) bool { return true }

// GiveToOwnerOf has nothing to do: only Linux runs relayd as a service user.
func GiveToOwnerOf(dir, path string) error { return nil }
