package content

import (
	"io"

	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// Dir is the data folder.
func (s *Repository) Dir() string { return s.store.Dir() }

// EditRule changes a DID's rule, with effect from its return.
func (s *Repository) EditRule(id did.DID, edit func(*store.Rule)) error {
	return s.store.EditRule(id, edit)
}

// Remove is [store.Store.Remove].
func (s *Repository) Remove(id did.DID) error { return s.store.Remove(id) }

// CheckDatabase is [store.Store.Check].
func (s *Repository) CheckDatabase() []string { return s.store.Check() }

// Compact is [store.Store.Compact].
func (s *Repository) Compact() (before, after int64, err error) { return s.store.Compact() }

// Snapshot is [store.Store.Snapshot].
func (s *Repository) Snapshot(f func(size int64, image io.WriterTo) error) error {
	return s.store.Snapshot(f)
}
