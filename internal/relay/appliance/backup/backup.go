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

// A Source is what a backup is made from.
type Source interface {
	Dir() string
	Snapshot(func(size int64, image io.WriterTo) error) error
}

// Write writes a consistent backup of db, which may be in use. If db is damaged
// it fails before it has written anything.
func Write(w io.Writer, db Source) error {
	key, err := os.ReadFile(filepath.Join(db.Dir(), peerkey.FileName))
	if err != nil {
		return err
	}
	return db.Snapshot(func(size int64, image io.WriterTo) error {
		return writeArchive(w, []member{
			{markerName, int64(len(marker)), strings.NewReader(marker)},
			{peerkey.FileName, int64(len(key)), bytes.NewReader(key)},
			{store.FileName, size, image},
		})
	})
}

type member struct {
	name    string
	size    int64
	content io.WriterTo
}

func writeArchive(w io.Writer, members []member) error {
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	for _, m := range members {
		if err := archive.WriteHeader(&tar.Header{Name: m.name, Size: m.size, Mode: 0o600, ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := m.content.WriteTo(archive); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// Save makes path hold all that write writes, or leaves it as it was. It
// replaces only an earlier backup or an empty file.
func Save(path string, write func(io.Writer) error) (size int64, err error) {
	if !replaceable(path) {
		return 0, fmt.Errorf("%s exists and is not a backup; choose another name", path)
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, fmt.Errorf("cannot write in %s: %w; choose another folder", filepath.Dir(path), errors.Unwrap(err))
	}
	defer os.Remove(partial.Name())
	err = write(partial)
	size, seekErr := partial.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, partial.Sync(), partial.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(partial.Name(), path)
}

func replaceable(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return true // There is none, or writing beside it will say what is wrong.
	}
	if !info.Mode().IsRegular() {
		return false
	}
	existing, err := os.Open(path)
	if err != nil {
		return false
	}
	defer existing.Close()
	_, err = openArchive(existing)
	return err == nil || info.Size() == 0
}
