package backup

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"

	"relayd/internal/relay/blobs"
	"relayd/internal/relay/peerkey"
	"relayd/internal/relay/store"
	"relayd/internal/wire/site"
)

// Restored says what a restore did.
type Restored struct {
	PeerID string `json:"peer_id"`
	// KeptIn is the folder that now holds the files that were there before.
	KeptIn string `json:"kept_in,omitempty"`
}

// Restore puts a backup in dir, where no relay may be running. It checks the
// whole backup before it touches anything, and deletes nothing.
func Restore(r io.Reader, dir string) (Restored, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Restored{}, err
	}
	if store.InUse(dir) {
		return Restored{}, fmt.Errorf("%s is %w; stop the relay, then restore", dir, store.ErrLocked)
	}
	staging, err := os.MkdirTemp(dir, "restoring-")
	if err != nil {
		return Restored{}, err
	}
	defer os.RemoveAll(staging)
	key, err := unpack(r, staging, func(path string) error { return store.GiveToOwnerOf(dir, path) })
	if err != nil {
		return Restored{}, fmt.Errorf("cannot use this backup: %w; nothing was changed", err)
	}
	done := Restored{PeerID: key.ID.String()}
	// The database leaves first and arrives last, so that a crash never leaves one
	// beside blobs that are not its own, which it would delete.
	for _, name := range []string{store.FileName, blobs.FolderName, peerkey.FileName} {
		if err := done.keep(dir, name); err != nil {
			return done, err
		}
	}
	for _, name := range []string{peerkey.FileName, blobs.FolderName, store.FileName} {
		if err := store.Replace(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			return done, err
		}
	}
	return done, nil
}

// keep moves a file of dir out of the way, if it exists.
func (done *Restored) keep(dir, name string) (err error) {
	if _, err := os.Lstat(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if done.KeptIn == "" {
		if done.KeptIn, err = os.MkdirTemp(dir, "before-restore-"); err != nil {
			return err
		}
		if err := store.GiveToOwnerOf(dir, done.KeptIn); err != nil {
			return err
		}
	}
	return os.Rename(filepath.Join(dir, name), filepath.Join(done.KeptIn, name))
}

// unpack extracts a backup into dir, and checks its database and key. A blob is
// checked when it is read, so one that was damaged spoils one file and not the backup.
func unpack(r io.Reader, dir string, created func(path string) error) (peerkey.Key, error) {
	if err := extract(r, dir, created); err != nil {
		return peerkey.Key{}, err
	}
	if faults := store.CheckFile(dir); len(faults) > 0 {
		return peerkey.Key{}, fmt.Errorf("its database: %s", faults[0])
	}
	raw, err := os.ReadFile(filepath.Join(dir, peerkey.FileName))
	if err != nil {
		return peerkey.Key{}, err
	}
	key, err := peerkey.Parse(raw)
	if err != nil {
		return peerkey.Key{}, fmt.Errorf("its peer key is damaged: %w", err)
	}
	return key, nil
}

// An archive is a backup that is open at its first member.
type archive struct {
	*tar.Reader
	zipped io.Reader
}

func openArchive(r io.Reader) (archive, error) {
	if zipped, err := gzip.NewReader(r); err == nil {
		a := archive{tar.NewReader(zipped), zipped}
		if header, err := a.Next(); err == nil && header.Name == markerName {
			return a, nil
		}
	}
	return archive{}, errors.New("it was not written by `relayd admin backup`")
}

func extract(r io.Reader, dir string, created func(path string) error) error {
	archive, err := openArchive(r)
	if err != nil {
		return err
	}
	version, err := io.ReadAll(io.LimitReader(archive, 16))
	if err != nil {
		return fmt.Errorf("it is cut short or damaged: %w", err)
	}
	if string(version) != marker && string(version) != format1Marker {
		return errors.New("it is from a newer relayd, so upgrade this one")
	}
	for _, name := range []string{peerkey.FileName, store.FileName} {
		if header, err := archive.Next(); err != nil || header.Name != name {
			return fmt.Errorf("it is cut short or damaged: %s is missing", name)
		}
		if err := extractFile(archive, filepath.Join(dir, name)); err != nil {
			return unpackError(name, err)
		}
	}
	if err := extractBlobs(archive, dir, created); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, archive.zipped); err != nil { // The checksum is at the very end.
		return fmt.Errorf("it is cut short or damaged: %w", err)
	}
	return nil
}

func unpackError(name string, err error) error {
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
		return fmt.Errorf("unpacking %s: %w", name, err)
	}
	return fmt.Errorf("it is cut short or damaged: %s: %w", name, err)
}

// syncBatch is how many blobs share a sync.
const syncBatch = 5000

func extractBlobs(a archive, dir string, created func(path string) error) error {
	if err := os.Mkdir(filepath.Join(dir, blobs.FolderName), 0o700); err != nil {
		return err
	}
	into := blobs.New(dir, created)
	var unsynced []blobs.Name
	for {
		header, err := a.Next()
		if errors.Is(err, io.EOF) {
			return into.Sync(unsynced)
		}
		if err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		path, inFolder := strings.CutPrefix(header.Name, blobs.FolderName+"/")
		name, ok := blobs.ParseName(path)
		if !inFolder || !ok || header.Typeflag != tar.TypeReg {
			return fmt.Errorf("it is damaged: %.200q is not a blob", header.Name)
		}
		err = into.Put(name, func(w io.Writer) error {
			_, err := io.CopyN(w, a, min(header.Size, site.BlobSize))
			return err
		})
		if unsynced = append(unsynced, name); err == nil && len(unsynced) == syncBatch {
			err, unsynced = into.Sync(unsynced), nil
		}
		if err != nil {
			return unpackError(header.Name, err)
		}
	}
}

func extractFile(r io.Reader, path string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	return errors.Join(err, f.Sync(), f.Close())
}
