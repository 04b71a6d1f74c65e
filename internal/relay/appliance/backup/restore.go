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
func Restore(r io.Reader, dir string) (done Restored, err error) {
	done.KeptIn, err = store.Restore(dir, func(folder string) error {
		from := &source{Reader: r}
		key, err := unpack(from, folder, func(path string) error { return store.GiveToOwnerOf(dir, path) })
		if err != nil && from.failure != nil {
			return fmt.Errorf("the backup was not read to its end: %w; nothing was changed", from.failure)
		}
		if err != nil {
			return fmt.Errorf("cannot use this backup: %w; nothing was changed", err)
		}
		done.PeerID = key.ID.String()
		return nil
	})
	return done, err
}

// A source remembers why a read failed, so that Ctrl-C or a failing disk is not
// taken for a fault of the backup.
type source struct {
	io.Reader
	failure error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return n, err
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
		path := filepath.Join(dir, name)
		if err := extractFile(archive, path, created); err != nil {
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
	folder := filepath.Join(dir, blobs.FolderName)
	if err := errors.Join(os.Mkdir(folder, 0o700), created(folder)); err != nil {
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

func extractFile(r io.Reader, path string, created func(path string) error) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	return errors.Join(err, created(path), f.Sync(), f.Close())
}
