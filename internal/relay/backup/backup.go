// Package backup writes and restores a relay's backup: a gzipped tar of
//
//	relayd-backup   the format's version, "1\n"
//	peer.key
//	relay.db
//
// in that order. It holds the relay's key, so keep it private.
package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"relayd/internal/relay/peerkey"
	"relayd/internal/relay/store"
)

const (
	markerName = "relayd-backup"
	marker     = "1\n"
)

// Write writes a consistent backup of db, which may be in use.
func Write(w io.Writer, db *store.Store) error {
	key, err := os.ReadFile(filepath.Join(db.Dir(), peerkey.FileName))
	if err != nil {
		return err
	}
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	add := func(name string, size int64, content io.WriterTo) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()}); err != nil {
			return err
		}
		_, err := content.WriteTo(archive)
		return err
	}
	err = errors.Join(
		add(markerName, int64(len(marker)), strings.NewReader(marker)),
		add(peerkey.FileName, int64(len(key)), bytes.NewReader(key)),
		db.Snapshot(func(size int64, image io.WriterTo) error { return add(store.FileName, size, image) }),
	)
	if err != nil {
		return err
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// Save makes path hold all that write writes, or leaves it as it was. It
// replaces only an earlier backup.
func Save(path string, write func(io.Writer) error) (size int64, err error) {
	if existing, err := os.Open(path); err == nil {
		_, err := openArchive(existing)
		if err := errors.Join(err, existing.Close()); err != nil {
			return 0, fmt.Errorf("%s exists and is not a backup; choose another name", path)
		}
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial.Name())
	err = write(partial)
	size, seekErr := partial.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, partial.Sync(), partial.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(partial.Name(), path)
}
