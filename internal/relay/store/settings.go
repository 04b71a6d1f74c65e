package store

import (
	"fmt"

	"github.com/go-json-experiment/json"
	bolt "go.etcd.io/bbolt"
)

// Setting decodes a small named value that another package keeps here, such as
// the mesh's known peers. If there is none, into is left alone.
func (s *Store) Setting(name string, into any) error {
	return s.view(func(tx *bolt.Tx) error {
		raw := tx.Bucket(settingsBucket).Get([]byte(name))
		if raw == nil {
			return nil
		}
		if err := json.Unmarshal(raw, into); err != nil {
			return fmt.Errorf("%w (setting %s: %w)", ErrDamaged, name, err)
		}
		return nil
	})
}

// PutSetting stores a named value. The same value again writes nothing.
func (s *Store) PutSetting(name string, value any) error {
	raw, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return err
	}
	return s.update(func(t *txn) error {
		wrote, err := putIfDifferent(t.Bucket(settingsBucket), []byte(name), raw)
		if err == nil && !wrote {
			return errUnchanged
		}
		return err
	})
}
