package home

import bolt "go.etcd.io/bbolt"

const (
	fillerBucket = "filler"
	// maxFillerPages bounds the pages that one transaction fills, which are all in
	// memory until it commits.
	maxFillerPages = 2048
)

// EraseDeleted overwrites what deleted records have left in the database file.
// bbolt only marks their pages as free, and reuses free pages before it grows the
// file. So this fills as many pages as are free, and then frees them.
func (id *Identity) EraseDeleted() error {
	for more := true; more; {
		err := id.Update(func(tx *Tx) error {
			free := tx.bolt.DB().Stats().FreePageN
			tx.changed, more = true, free > maxFillerPages
			return fillPages(tx.bolt, min(free, maxFillerPages))
		})
		if err != nil {
			return err
		}
	}
	return id.Update(func(tx *Tx) error {
		if tx.changed = tx.bolt.Bucket([]byte(fillerBucket)) != nil; !tx.changed {
			return nil // Another process has just done the same.
		}
		return tx.bolt.DeleteBucket([]byte(fillerBucket))
	})
}

func fillPages(tx *bolt.Tx, pages int) error {
	filler, err := tx.CreateBucketIfNotExists([]byte(fillerBucket))
	if err != nil {
		return err
	}
	// A bucket of this size takes exactly one page, and so fits any gap.
	zeros := make([]byte, tx.DB().Info().PageSize/2)
	for range pages {
		n, err := filler.NextSequence()
		if err != nil {
			return err
		}
		page, err := filler.CreateBucketIfNotExists([]byte(SeqKey(n)))
		if err != nil {
			return err
		}
		if err := page.Put([]byte{0}, zeros); err != nil {
			return err
		}
	}
	return nil
}
