package home

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json"
	bolt "go.etcd.io/bbolt"

	"relayd/internal/wire/did"
)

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

// BySeq gives the numbers of records whose keys are from [SeqKey].
func BySeq[T any](records iter.Seq2[string, T]) iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		records(func(key string, record T) bool { return yield(KeySeq(key), record) })
	}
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

// Backward yields the records whose keys start with prefix, the last first. Unless
// before is empty, it starts below that key. The loop must not change the table.
func (t Table[T]) Backward(tx *Tx, prefix, before string) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		b := tx.bolt.Bucket([]byte(t.name))
		if b == nil {
			return
		}
		// Keys are UTF-8, in which no byte is 0xff.
		cursor, bound := b.Cursor(), cmp.Or(before, prefix+"\xff")
		// Going backwards, bbolt gives nil at each page that this transaction has
		// emptied, and Last never returns if all are empty. So the end is told by the
		// first key, and any other nil is stepped over.
		first, _ := cursor.First()
		if first == nil || string(first) >= bound {
			return
		}
		var key, raw []byte
		if above, _ := cursor.Seek([]byte(bound)); above == nil {
			key, raw = cursor.Last()
		}
		for {
			for key == nil {
				key, raw = cursor.Prev()
			}
			if !bytes.HasPrefix(key, []byte(prefix)) || !yield(string(key), t.decode(tx, raw)) || bytes.Equal(key, first) {
				return
			}
			key = nil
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

// CountBelow is how many keys sort before key. It decodes nothing.
func (t Table[T]) CountBelow(tx *Tx, key string) (n int) {
	if b := tx.bolt.Bucket([]byte(t.name)); b != nil {
		cursor := b.Cursor()
		for found, _ := cursor.First(); found != nil && string(found) < key; found, _ = cursor.Next() {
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
