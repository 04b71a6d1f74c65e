package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"relayd/internal/boltguard"
)

// compactBatchBytes bounds the memory of one transaction of compaction.
const compactBatchBytes = 4 << 20

// Snapshot passes f a consistent image of the file, while reads and writes go
// on. It refuses a file with damaged pages, whose image could not be restored.
//
// f reads from a temporary copy, and so may be slow: an open transaction would
// keep free pages from being reused, and stop every read and write once the file
// outgrew its mapping. Only a disk with no room for the copy takes that risk.
func (s *Store) Snapshot(f func(size int64, image io.WriterTo) error) error {
	image, err := os.CreateTemp(s.Dir(), "snapshot-")
	if err == nil {
		_ = os.Remove(image.Name()) // Windows refuses while it is open, so it is tried again.
		defer os.Remove(image.Name())
		defer image.Close()
		var size int64
		if err = s.viewImage(func(_ int64, tx io.WriterTo) (err error) {
			size, err = tx.WriteTo(image)
			return err
		}); err == nil {
			return f(size, bufio.NewReader(io.NewSectionReader(image, 0, size)))
		}
		_ = image.Truncate(0) // It gives the room back early.
	}
	if errors.Is(err, ErrDamaged) {
		return err
	}
	return s.viewImage(f)
}

func (s *Store) viewImage(f func(size int64, image io.WriterTo) error) error {
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	return s.view(func(tx *bolt.Tx) error {
		if err := walk(tx); err != nil {
			return err
		}
		return f(tx.Size(), tx)
	})
}

// Compact rewrites the file without its free pages, and returns its size before
// and after. Reads go on and writes wait. It needs disk space for the new file.
func (s *Store) Compact() (before, after int64, err error) {
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return s.compact()
}

// compact needs both maintenanceMu and writeMu held.
func (s *Store) compact() (before, after int64, err error) {
	if err := s.unusable(); err != nil {
		return 0, 0, err
	}
	fresh := s.path + ".compact"
	_ = os.Remove(fresh) // A leftover, if there is one.
	defer os.Remove(fresh)
	if err := s.copyTo(fresh); err != nil {
		return 0, 0, fmt.Errorf("writing the compacted file: %w; the database is unchanged", err)
	}
	old, oldErr := os.Stat(s.path)
	compacted, err := os.Stat(fresh)
	if err := errors.Join(oldErr, err); err != nil {
		return 0, 0, err
	}

	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	// The rename is atomic, and both files hold the same data: a crash at any
	// point leaves a whole database.
	err = errors.Join(s.db.Close(), Replace(fresh, s.path))
	db, openErr := openFile(s.path, s.quota)
	if openErr != nil {
		return 0, 0, fmt.Errorf("reopening the database: %w; restart the relay", errors.Join(err, openErr))
	}
	s.db = db
	return old.Size(), compacted.Size(), err
}

func (s *Store) copyTo(path string) error {
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true})
	if err != nil {
		return err
	}
	db.AllocSize = growthStep
	return errors.Join(boltguard.Run(func() error { return bolt.Compact(db, s.db, compactBatchBytes) }), db.Sync(), db.Close())
}

// InUse reports whether another process has the database in dir open.
func InUse(dir string) bool {
	db, err := openFile(filepath.Join(dir, FileName), 0)
	if err == nil {
		_ = db.Close() // Nothing was written.
	}
	return errors.Is(err, ErrLocked)
}
