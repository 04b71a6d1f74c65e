package store

import (
	"bytes"

	bolt "go.etcd.io/bbolt"

	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// Recipients lists the DIDs for which mail waits.
func (s *Store) Recipients() (list []did.DID, err error) {
	// This sorts after every sender and ID, so seeking it skips a whole mailbox.
	pastMailbox := bytes.Repeat([]byte{0xff}, keySize+mail.MaxIDBytes+1)
	err = s.view(func(tx *bolt.Tx) error {
		c := tx.Bucket(mailboxesBucket).Cursor()
		for key, _ := c.First(); len(key) > keySize; key, _ = c.Seek(append(bytes.Clone(key[:keySize]), pastMailbox...)) {
			list = append(list, didAt(key[:keySize]))
		}
		return nil
	})
	return list, err
}
