package blobs

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// syncEachUpTo is the most files that are synced one by one. An SD card takes
// minutes over thousands, so more share one sync of the whole file system.
const syncEachUpTo = 8

// Sync makes files, and their names, safe from a power cut.
func (s *Store) Sync(names []Name) error {
	if len(names) == 0 {
		return nil
	}
	if len(names) > syncEachUpTo {
		if err := syncFileSystem(s.dir); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	folders := map[string]bool{s.dir: true, filepath.Dir(s.dir): true}
	for _, name := range names {
		// A file that has been removed since needs no sync. Windows syncs only
		// what is open for writing.
		if err := unlessMissing(syncPath(s.path(name), os.O_WRONLY)); err != nil {
			return err
		}
		folders[filepath.Dir(s.path(name))] = true
	}
	if runtime.GOOS == "windows" { // It cannot sync a folder.
		return nil
	}
	for folder := range folders {
		if err := unlessMissing(syncPath(folder, os.O_RDONLY)); err != nil {
			return err
		}
	}
	return nil
}

func syncPath(path string, flag int) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
