package store

import "os"

// reserveBytes of the disk are held in a file beside the database, and given
// up when the disk fills, so that acknowledgements and removals still commit.
const reserveBytes = 4 << 20

func (s *Store) reservePath() string { return s.path + ".reserve" }

// takeReserve reports false if the disk has no room for the reserve.
func (s *Store) takeReserve() bool {
	if info, err := os.Stat(s.reservePath()); err == nil && info.Size() == reserveBytes {
		return true
	}
	err := allocate(s.reservePath(), reserveBytes)
	if err != nil {
		s.freeReserve()
	}
	return !outOfSpace(err)
}

func (s *Store) freeReserve() { _ = os.Remove(s.reservePath()) } // There may be none.
