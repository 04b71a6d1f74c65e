package store

import (
	"os"
	"path/filepath"
	"runtime"
)

// Replace durably moves a synced file to path, in the data folder, and gives
// it to that folder's owner.
func Replace(from, path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := GiveToOwnerOf(dir.Name(), from); err != nil {
		return err
	}
	if err := os.Rename(from, path); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // It cannot sync a folder.
		return nil
	}
	return dir.Sync()
}
