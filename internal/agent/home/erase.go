package home

import (
	"strconv"

	bolt "go.etcd.io/bbolt"
)

const fillerBucket = "filler"

// EraseDeleted overwrites what deleted records have left in the database file.
// bbolt only marks their pages as free, and reuses free pages before it grows the
// file. So one transaction fills as many pages as are free, and the next frees them.
func (id *Identity) EraseDeleted() error {
	err := id.Update(func(tx *Tx) error {
		tx.changed = true
		db := tx.bolt.DB()
		filler, err := tx.bolt.CreateBucketIfNotExists([]byte(fillerBucket))
		// A bucket of this size takes exactly one page, and so fits any gap.
		zeros := make([]byte, db.Info().PageSize/2)
		for left := db.Stats().FreePageN; left > 0 && err == nil; left-- {
			var page *bolt.Bucket
			if page, err = filler.CreateBucketIfNotExists([]byte(strconv.Itoa(left))); err == nil {
				err = page.Put([]byte{0}, zeros)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return id.Update(func(tx *Tx) error {
		if tx.changed = tx.bolt.Bucket([]byte(fillerBucket)) != nil; !tx.changed {
			return nil // Another process has just done the same.
		}
		return tx.bolt.DeleteBucket([]byte(fillerBucket))
	})
}
