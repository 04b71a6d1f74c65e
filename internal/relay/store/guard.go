package store

import (
	"errors"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"relayd/internal/boltguard"
)

// A txGuard stops transactions for good once bbolt has panicked in beginning or
// ending one. It then still holds its locks, and the next would wait for ever.
type txGuard struct{ failure atomic.Pointer[error] }

func (u *txGuard) err() error {
	if err := u.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// run calls f in a transaction of transact, which is DB.View or DB.Update.
func (u *txGuard) run(transact func(func(*bolt.Tx) error) error, f func(*bolt.Tx) error) (err error) {
	if err := u.err(); err != nil {
		return err
	}
	if fault := boltguard.Run(func() error {
		err = transact(func(tx *bolt.Tx) error { return boltguard.Run(func() error { return f(tx) }) })
		return nil
	}); fault != nil {
		u.failure.Store(new(fault))
		return fault
	}
	return err
}

// noteDamage remembers damage for [Store.Health], and returns err.
func (s *Store) noteDamage(err error) error {
	if errors.Is(err, ErrDamaged) {
		s.damage.Store(new(err))
	}
	return err
}

func (s *Store) view(f func(*bolt.Tx) error) error {
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	return s.noteDamage(s.reads.run(s.db.View, f))
}

// unusable returns the damage, if any, after which bbolt cannot even be closed.
func (s *Store) unusable() error {
	if err := s.reads.err(); err != nil {
		return err
	}
	return s.writes.err()
}
