package home

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"relayd/internal/boltguard"
	"relayd/internal/wire/did"
)

const (
	// format is the version of agent.db: a bucket per [Table], of JSON values.
	format = 1
	// lockPatience is how long another process may hold the database.
	lockPatience = 30 * time.Second
)

var formatCell = Cell[int]{"format"}

// A Tx is one transaction. The first failure of any table sticks, undoes the
// transaction and is returned from it, so callers need not check each step.
// They must therefore act on the world only after it has returned.
type Tx struct {
	bolt *bolt.Tx
	err  error
	// changed is set by the first write that makes a difference.
	changed bool
}

// errUnchanged undoes a transaction that has nothing to commit.
var errUnchanged = errors.New("unchanged")

func (tx *Tx) check(err error) { tx.err = cmp.Or(tx.err, err) }

// View reads the records, and writes nothing to disk.
func (id *Identity) View(read func(*Tx) error) error {
	id.mu.RLock()
	defer id.mu.RUnlock()
	return id.transact(false, read)
}

// Update changes the records, all or nothing, and returns once they are synced.
// If they end as they were, nothing is written.
// bbolt locks other processes out, so the file is open only during the call:
// change must not wait for anything, nor start another transaction.
func (id *Identity) Update(change func(*Tx) error) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.transact(true, change)
}

func (id *Identity) transact(write bool, do func(*Tx) error) error {
	path := filepath.Join(id.Dir, databaseFile)
	err := boltguard.Run(func() error { return transactFile(path, write, do) })
	if errors.Is(err, boltguard.ErrDamaged) {
		return fmt.Errorf("cannot read %s: %w; restore it from a backup, or move it away and run `relayd init` again, which keeps the key", path, err)
	}
	return err
}

func transactFile(path string, write bool, do func(*Tx) error) error {
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: !write, Timeout: lockPatience})
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as the user who owns that file, or give it back to yours with chown", err)
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("another relayd has held %s for %s; resume or end it, and try again", path, lockPatience)
	}
	if err != nil {
		return boltguard.OpenError(err)
	}
	defer db.Close()
	run := db.View
	if write {
		run = db.Update
	}
	err = run(func(b *bolt.Tx) error {
		tx := &Tx{bolt: b}
		switch found := formatCell.Get(tx); {
		case found > format:
			return fmt.Errorf("%s has format %d, and this relayd reads up to %d; upgrade relayd", path, found, format)
		case found == 0 && write:
			formatCell.Put(tx, format)
		}
		if err := do(tx); tx.err != nil || err != nil || tx.changed {
			return cmp.Or(tx.err, err)
		}
		return errUnchanged
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// Read is [Identity.View] for one value.
func Read[T any](id *Identity, read func(*Tx) T) (value T, err error) {
	err = id.View(func(tx *Tx) error {
		value = read(tx)
		return nil
	})
	return value, err
}

// A Table holds records in the order of their keys.
type Table[T any] struct{ name string }

// NewTable declares a table. Its name is part of the stored format.
func NewTable[T any](name string) Table[T] { return Table[T]{name} }

// Get returns the record at key, or the zero record and false.
func (t Table[T]) Get(tx *Tx, key string) (record T, found bool) {
	if raw := t.raw(tx, key); raw != nil {
		return t.decode(tx, raw), true
	}
	return record, false
}

func (t Table[T]) raw(tx *Tx, key string) []byte {
	if b := tx.bolt.Bucket([]byte(t.name)); b != nil {
		return b.Get([]byte(key))
	}
	return nil
}

func (t Table[T]) decode(tx *Tx, raw []byte) (record T) {
	if err := json.Unmarshal(raw, &record); err != nil {
		tx.check(fmt.Errorf("a record of %q in %s is damaged: %w; restore the file from a backup", t.name, tx.bolt.DB().Path(), err))
	}
	return record
}

func (t Table[T]) write(tx *Tx, do func(*bolt.Bucket) error) {
	tx.changed = true
	b, err := tx.bolt.CreateBucketIfNotExists([]byte(t.name))
	if err == nil {
		err = do(b)
	}
	tx.check(err)
}

// Put stores record at key.
func (t Table[T]) Put(tx *Tx, key string, record T) {
	raw, err := json.Marshal(record)
	tx.check(err)
	if !bytes.Equal(raw, t.raw(tx, key)) {
		t.write(tx, func(b *bolt.Bucket) error { return b.Put([]byte(key), raw) })
	}
}

// Delete removes the record at key, if there is one.
func (t Table[T]) Delete(tx *Tx, key string) {
	if t.raw(tx, key) != nil {
		t.write(tx, func(b *bolt.Bucket) error { return b.Delete([]byte(key)) })
	}
}

// Next returns a number that this table has never given before, from 1 up.
func (t Table[T]) Next(tx *Tx) (n uint64) {
	t.write(tx, func(b *bolt.Bucket) (err error) {
		n, err = b.NextSequence()
		return err
	})
	return n
}

// Last is the number that [Table.Next] last gave.
func (t Table[T]) Last(tx *Tx) uint64 {
	if b := tx.bolt.Bucket([]byte(t.name)); b != nil {
		return b.Sequence()
	}
	return 0
}

// PeerKey is a key among those of one DID. With no rest it is their prefix.
func PeerKey(peer did.DID, rest string) string { return peer.String() + " " + rest }

// SeqKey is a key that sorts as n does.
func SeqKey(n uint64) string { return fmt.Sprintf("%016x", n) }

// KeySeq undoes [SeqKey].
func KeySeq(key string) uint64 {
	n, _ := strconv.ParseUint(key, 16, 64) // Any other key counts as zero.
	return n
}

// Scan yields the records whose keys start with prefix. The loop may change
// the table.
func (t Table[T]) Scan(tx *Tx, prefix string) iter.Seq2[string, T] { return t.scan(tx, prefix, prefix) }

// After yields the records whose keys follow SeqKey(n).
func (t Table[T]) After(tx *Tx, n uint64) iter.Seq2[string, T] {
	return t.scan(tx, "", SeqKey(n)+"\x00")
}

func (t Table[T]) scan(tx *Tx, prefix, from string) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		b := tx.bolt.Bucket([]byte(t.name))
		if b == nil {
			return
		}
		// A write invalidates a cursor's place, so each step seeks afresh.
		for cursor, next := b.Cursor(), from; ; {
			key, raw := cursor.Seek([]byte(next))
			if key == nil || !bytes.HasPrefix(key, []byte(prefix)) {
				return
			}
			next = string(key) + "\x00"
			if !yield(string(key), t.decode(tx, raw)) {
				return
			}
		}
	}
}

// All lists the records whose keys start with prefix.
func (t Table[T]) All(tx *Tx, prefix string) []T {
	var records []T
	for _, record := range t.Scan(tx, prefix) {
		records = append(records, record)
	}
	return records
}

// Count is how many keys start with prefix. It decodes nothing.
func (t Table[T]) Count(tx *Tx, prefix string) (n int) {
	if b := tx.bolt.Bucket([]byte(t.name)); b != nil {
		cursor := b.Cursor()
		for key, _ := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, _ = cursor.Next() {
			n++
		}
	}
	return n
}

// A Cell holds a single record, which starts as the zero value.
type Cell[T any] struct{ name string }

// NewCell declares a cell. Its name is part of the stored format.
func NewCell[T any](name string) Cell[T] { return Cell[T]{name} }

// Get returns the record.
func (c Cell[T]) Get(tx *Tx) T {
	record, _ := Table[T]{"cells"}.Get(tx, c.name)
	return record
}

// Put stores the record.
func (c Cell[T]) Put(tx *Tx, record T) { Table[T]{"cells"}.Put(tx, c.name, record) }
