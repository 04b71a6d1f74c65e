package content

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"relayd/internal/relay/blobs"
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// Dir is the data folder.
func (s *Repository) Dir() string { return s.store.Dir() }

// EditRule changes a DID's rule, with effect from its return.
func (s *Repository) EditRule(id did.DID, edit func(*store.Rule)) error {
	return s.store.EditRule(id, edit)
}

// Remove is [store.Store.Remove], and also deletes the DID's blobs.
func (s *Repository) Remove(id did.DID) error {
	unlock, err := s.locks.lock(context.Background(), id)
	if err != nil {
		return err
	}
	defer unlock()
	defer s.collectIfDue(id)
	s.lags.Delete(id)
	return s.store.Remove(id)
}

// CheckDatabase is [store.Store.Check].
func (s *Repository) CheckDatabase() []string { return s.store.Check() }

// Compact is [store.Store.Compact].
func (s *Repository) Compact() (before, after int64, err error) { return s.store.Compact() }

// Snapshot passes add an image of the database, and then each blob, by their
// paths in the data folder. Reads and writes go on, but no blob is deleted until
// it returns, so all that the image names are there.
func (s *Repository) Snapshot(add func(path string, size int64, content io.WriterTo) error) error {
	s.backups.Add(1)
	defer s.wakeCollector()
	defer s.backups.Add(-1)
	err := s.store.Snapshot(func(size int64, image io.WriterTo) error { return add(store.FileName, size, image) })
	if err != nil {
		return err
	}
	ids, err := s.blobs.DIDs()
	for i := 0; err == nil && i < len(ids); i++ {
		var names []blobs.Name
		names, err = s.blobs.List(ids[i])
		for _, name := range names {
			if err == nil && name.Suffix == "" {
				err = s.snapshotBlob(name, add)
			}
		}
	}
	return err
}

func (s *Repository) snapshotBlob(name blobs.Name, add func(string, int64, io.WriterTo) error) error {
	file, err := s.blobs.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It was damaged, or part of a copy that has been emptied.
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return add(blobs.FolderName+"/"+name.String(), info.Size(), file)
}
