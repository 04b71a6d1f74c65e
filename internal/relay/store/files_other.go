//go:build !linux

package store

import (
	"errors"
	"os"
)

// allocate is unsupported: only Linux keeps a reserve.
func allocate(string, int64) error { return errors.ErrUnsupported }

// giveToOwnerOf has nothing to do: only Linux runs relayd as a service user.
func giveToOwnerOf(*os.File, string) error { return nil }
