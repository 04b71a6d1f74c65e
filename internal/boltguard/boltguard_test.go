package boltguard_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"relayd/internal/boltguard"
	"relayd/internal/testkit"
)

func newFile(t *testing.T) *bolt.DB {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, nil)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, db.Close()) })
	testkit.Must(t, db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucket([]byte("b"))
		return errors.Join(err, b.Put([]byte("key"), make([]byte, 2000)))
	}))
	return db
}

func TestAPanicInACallbackKeepsItsStackAndIsNotDamage(t *testing.T) {
	db := newFile(t)
	for name, bug := range map[string]func(){
		"panic":        func() { panic("oops") },
		"nil pointer":  func() { _ = *new(struct{ number *int }).number },
		"in a library": func() { _ = strings.Repeat("x", -len(t.Name())) },
	} {
		err := boltguard.Run(func() error {
			return db.View(func(tx *bolt.Tx) error {
				return tx.ForEach(func([]byte, *bolt.Bucket) error { bug(); return nil })
			})
		})
		if err == nil || errors.Is(err, boltguard.ErrDamaged) || !strings.Contains(err.Error(), "boltguard_test.go") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAZeroedPageIsDamage(t *testing.T) {
	db := newFile(t)
	info, err := os.Stat(db.Path())
	testkit.Must(t, err)
	testkit.Overwrite(t, db.Path(), 2*os.Getpagesize(), make([]byte, int(info.Size())-2*os.Getpagesize()))
	err = boltguard.Run(func() error {
		return db.View(func(tx *bolt.Tx) error { tx.Bucket([]byte("b")).Get([]byte("key")); return nil })
	})
	if !errors.Is(err, boltguard.ErrDamaged) {
		t.Fatalf("got %v", err)
	}
}

func TestOnlyTheContentOfAFileIsDamage(t *testing.T) {
	dir := testkit.WriteFiles(t, t.TempDir(), map[string]string{"junk": strings.Repeat("junk", 10_000)})
	if _, err := bolt.Open(filepath.Join(dir, "junk"), 0o600, nil); !errors.Is(boltguard.OpenError(err), boltguard.ErrDamaged) {
		t.Errorf("a file of junk: %v", err)
	}
	for _, err := range []error{&fs.PathError{Op: "open", Path: "db", Err: fs.ErrPermission}, syscall.ENOMEM, nil} {
		if got := boltguard.OpenError(err); !errors.Is(got, err) || errors.Is(got, boltguard.ErrDamaged) {
			t.Errorf("%v became %v", err, got)
		}
	}
}
