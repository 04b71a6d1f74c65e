package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"relayd/internal/wire/did"
)

// maxBatch bounds the writes that share one commit, and those that queue.
const maxBatch = 256

var errClosed = errors.New("the store is closed")

// guard turns the panic or the memory fault that a damaged file causes in
// bbolt into an error.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w (%v)", ErrDamaged, cause)
		}
	}()
	return f()
}

// noteDamage remembers damage for [Store.Health], and returns err.
func (s *Store) noteDamage(err error) error {
	if errors.Is(err, ErrDamaged) {
		damage := err
		s.damage.Store(&damage)
	}
	return err
}

func (s *Store) view(f func(*bolt.Tx) error) error {
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	return s.noteDamage(guard(func() error { return s.db.View(f) }))
}

// A txn is a write transaction with the running totals.
type txn struct {
	*bolt.Tx
	totals
	store   *Store
	changed []document
}

type document struct {
	kind Kind
	id   did.DID
}

// A refusal is a write's own "no". It must come before the write has changed
// anything, since the other writes of its commit go ahead.
type refusal struct{ error }

// errUnchanged is the refusal of a write that has nothing to do. Its caller
// sees success, and a commit with only such writes leaves the disk alone.
var errUnchanged = refusal{}

type write struct {
	// apply may run more than once, each time in a fresh transaction.
	apply func(*txn) error
	// grows marks a write that must not use the disk's reserve.
	grows bool
	err   error
	done  chan struct{}
}

// update runs apply, and returns once its commit is durable.
func (s *Store) update(apply func(*txn) error) error { return s.submit(&write{apply: apply}) }

// grow is update for a write that adds data.
func (s *Store) grow(apply func(*txn) error) error {
	return s.submit(&write{apply: apply, grows: true})
}

func (s *Store) submit(w *write) error {
	w.done = make(chan struct{})
	select {
	case s.queue <- w:
	case <-s.closing:
		return errClosed
	}
	select {
	case <-w.done:
		return w.err
	case <-s.closed:
		return errClosed // It may have been stored anyway; a repeat is harmless.
	}
}

// commitLoop is a group commit that never waits: whatever queued during one
// commit shares the next, and so shares its two syncs.
func (s *Store) commitLoop() {
	defer close(s.closed)
	for {
		select {
		case <-s.closing:
			return
		case first := <-s.queue:
			batch := []*write{first}
			for len(batch) < maxBatch && len(s.queue) > 0 {
				batch = append(batch, <-s.queue)
			}
			s.writeMu.Lock()
			s.commit(batch)
			s.writeMu.Unlock()
			for _, w := range batch {
				close(w.done)
			}
		}
	}
}

// commit gives every write of batch its result.
func (s *Store) commit(batch []*write) {
	if s.diskFull.Load() && s.takeReserve() {
		s.diskFull.Store(false)
	}
	err := s.tryCommit(batch)
	if outOfSpace(err) && !s.diskFull.Swap(true) {
		// Even a delete needs fresh pages. Freeing the reserve lets the
		// writes that make room through, while those that grow are refused.
		s.freeReserve()
		err = s.tryCommit(batch)
	}
	switch {
	case err == nil:
	case len(batch) > 1: // One write's failure must not be its neighbours'.
		for i := range batch {
			s.commit(batch[i : i+1])
		}
	case outOfSpace(err):
		batch[0].err = errDiskFull
	default:
		batch[0].err = s.noteDamage(err)
	}
}

var errDiskFull = fmt.Errorf("%w: the disk has no space left", ErrFull)

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, bolterrors.ErrMaxSizeReached)
}

// tryCommit applies batch in one transaction. bbolt syncs the data pages, then
// writes and syncs the meta page, so when it returns nil a power cut can no
// longer undo the batch, and before that it leaves the previous state whole.
func (s *Store) tryCommit(batch []*write) error {
	t := &txn{store: s}
	err := guard(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			t.Tx, t.totals = tx, readTotals(tx)
			t.UptimeSeconds = int64(s.uptime() / time.Second)
			return t.applyAll(batch)
		})
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	// A commit that reports failure may have been stored anyway, so caches
	// hear of it either way.
	if notify := s.onChange.Load(); notify != nil {
		for _, d := range t.changed {
			(*notify)(d.kind, d.id)
		}
	}
	return err
}

func (t *txn) applyAll(batch []*write) error {
	wrote := false
	for _, w := range batch {
		if w.grows && t.store.diskFull.Load() {
			w.err = errDiskFull
			continue
		}
		err := w.apply(t)
		refused, isRefusal := errors.AsType[refusal](err)
		if err != nil && !isRefusal {
			return err
		}
		w.err, wrote = refused.error, wrote || err == nil
	}
	if !wrote {
		return errUnchanged
	}
	return writeTotals(t.Tx, t.totals)
}

// uptime is how long relayd has run on this file in all. It comes from the
// monotonic clock alone, so setting the date does not move it, and what a crash
// loses of it only keeps mail longer.
func (s *Store) uptime() time.Duration { return s.uptimeAtOpen + time.Since(s.opened) }
