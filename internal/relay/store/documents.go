package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

// ErrRollback means that an envelope is not newer than one seen before.
var ErrRollback = errors.New("not newer than the envelope already seen")

// A Source is who sent an envelope, which decides what counts as newer and
// whether it is hosted.
type Source int

const (
	// FromClient needs a greater ts, and makes the envelope hosted.
	FromClient Source = iota
	// FromPeer needs a greater (ts, sig), and is a copy unless what it
	// replaces was hosted or the DID is mirrored.
	FromPeer
)

// A Part names one stored value of a site.
type Part []byte

// SkeletonPart is the envelope without its files' content.
var SkeletonPart = Part("s")

// FilePart is a file, decoded.
func FilePart(path string) Part { return Part("p" + path) }

// GzipPart is a file's gzip form, which not every file has.
func GzipPart(path string) Part { return Part("z" + path) }

// PutSite stores a site with the gzip forms of its files, by path. The stored
// version is accepted again, and repairs whatever differs from it. newer says
// that the version, or its being hosted, is new.
func (s *Store) PutSite(v *site.Verified, gzipped map[string][]byte, from Source) (newer bool, err error) {
	parts := map[string][]byte{string(SkeletonPart): v.Skeleton()}
	for path, file := range v.Files() {
		parts[string(FilePart(path))] = file.Body
		if form := gzipped[path]; form != nil {
			parts[string(GzipPart(path))] = form
		}
	}
	h := Head{Version: v.Version(), Withdrawn: v.Withdrawn()}
	for name, value := range parts {
		h.Size += int64(len(name) + len(value) + entryOverhead)
	}
	return s.put(document{Site, v.DID()}, h, from, func(t *txn) (bool, error) {
		b, err := t.Bucket(sitesBucket).CreateBucketIfNotExists(didKey(v.DID()))
		if err != nil {
			return false, err
		}
		return syncBucket(b, parts)
	})
}

// PutCard is [Store.PutSite] for a card.
func (s *Store) PutCard(v *card.Verified, from Source) (newer bool, err error) {
	h := Head{Version: v.Version(), Size: int64(len(v.Bytes()) + entryOverhead)}
	return s.put(document{Card, v.DID()}, h, from, func(t *txn) (bool, error) {
		return putIfDifferent(t.Bucket(cardsBucket), didKey(v.DID()), v.Bytes())
	})
}

func (s *Store) put(d document, h Head, from Source, writeContent func(*txn) (bool, error)) (newer bool, err error) {
	w := &write{growth: h.Size}
	if h.Withdrawn { // Taking a site down makes room, so a full disk must not stop it.
		if old, err := s.Head(d.kind, d.id); err == nil && old.Size >= h.Size {
			w.growth = 0
		}
	}
	w.apply = func(t *txn) error {
		old := readHead(t.Tx, d)
		if err := CheckNewer(h.Version, old, from); err != nil {
			return refusal{err}
		}
		h.Hosted = old.Hosted || from == FromClient
		if err := t.admitHead(d, old, h); err != nil {
			return err
		}
		newer = h.Version != old.Version || h.Hosted != old.Hosted || !old.Present()
		wrote, err := writeContent(t)
		if err != nil {
			return err
		}
		if !wrote && !newer {
			return errUnchanged
		}
		if err := t.setHead(d, old, h); err != nil {
			return err
		}
		return t.trim()
	}
	err = s.submit(w)
	return newer && err == nil, err
}

// CheckNewer is the rollback rule: it returns [ErrRollback] unless v may
// replace old.
func CheckNewer(v signed.Version, old Head, from Source) error {
	seen := old.Version
	if seen.IsZero() || v == seen || v.TS > seen.TS || (from == FromPeer && v.Compare(seen) > 0) {
		return nil
	}
	text := func(ts float64) string { return strconv.FormatFloat(ts, 'f', -1, 64) }
	return fmt.Errorf("ts %s is %w, which has ts %s", text(v.TS), ErrRollback, text(seen.TS))
}

func (t *txn) admitHead(d document, old, h Head) error {
	switch {
	case !h.Hosted && !readRule(t.Tx, d.id).Mirrored:
		return t.admitCopy(h.Size)
	case old.Kept():
		return t.admit(h.Size - old.Size)
	default:
		return t.admit(h.Size)
	}
}

// syncBucket makes b hold exactly parts. Values that are already right are
// left alone, which spares the SD card when little of a site has changed.
func syncBucket(b *bolt.Bucket, parts map[string][]byte) (wrote bool, err error) {
	var gone [][]byte
	c := b.Cursor()
	for name, _ := c.First(); name != nil; name, _ = c.Next() {
		if _, ok := parts[string(name)]; !ok {
			gone = append(gone, name)
		}
	}
	for _, name := range gone {
		if err := b.Delete(name); err != nil {
			return false, err
		}
	}
	wrote = len(gone) > 0
	b.FillPercent = 0.9
	for _, name := range slices.Sorted(maps.Keys(parts)) { // bbolt inserts in order in linear time.
		put, err := putIfDifferent(b, []byte(name), parts[name])
		if err != nil {
			return false, err
		}
		wrote = wrote || put
	}
	return wrote, nil
}

func putIfDifferent(b *bolt.Bucket, key, value []byte) (wrote bool, err error) {
	if stored := b.Get(key); stored != nil && bytes.Equal(stored, value) {
		return false, nil
	}
	return true, b.Put(key, value)
}

// drop deletes a document's content and keeps its mark.
func (t *txn) drop(d document, h Head) (err error) {
	if d.kind == Site {
		err = t.Bucket(sitesBucket).DeleteBucket(didKey(d.id))
	} else {
		err = t.Bucket(cardsBucket).Delete(didKey(d.id))
	}
	if err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
		return err
	}
	return t.setHead(d, h, Head{Version: h.Version})
}

// Remove deletes a DID's site, card and waiting mail, and stops mirroring it.
// Its marks stay. It returns [ErrNotFound] if there was nothing to delete.
func (s *Store) Remove(id did.DID) error {
	wasMirrored := s.Rule(id).Mirrored
	if err := s.EditRule(id, func(r *Rule) { r.Mirrored = false }); err != nil {
		return err
	}
	err := s.update(func(t *txn) error {
		waiting := mailboxOf(t.Tx, id)
		found := len(waiting) > 0
		for _, kind := range Kinds {
			d := document{kind, id}
			if h := readHead(t.Tx, d); h.Present() {
				found = true
				if err := t.drop(d, h); err != nil {
					return err
				}
			}
		}
		if !found {
			return refusal{ErrNotFound}
		}
		return t.deleteMail(waiting)
	})
	if wasMirrored && errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// A SiteView reads one site within one transaction.
type SiteView struct {
	tx     *bolt.Tx
	id     did.DID
	bucket *bolt.Bucket
}

// Head is the site's head.
func (v SiteView) Head() Head { return readHead(v.tx, document{Site, v.id}) }

// Get returns a part, or nil. The bytes are the file's own mapping: they are
// valid only within the view, and can change under the reader.
func (v SiteView) Get(part Part) []byte {
	if v.bucket == nil {
		return nil
	}
	return v.bucket.Get(part)
}

// ViewSite calls f in a read transaction, so f must not wait for a client.
func (s *Store) ViewSite(id did.DID, f func(SiteView) error) error {
	return s.view(func(tx *bolt.Tx) error {
		return f(SiteView{tx, id, tx.Bucket(sitesBucket).Bucket(didKey(id))})
	})
}

// ReadCard returns a copy of the stored envelope, or nil, with its head.
func (s *Store) ReadCard(id did.DID) (envelope []byte, h Head, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		envelope, h = bytes.Clone(tx.Bucket(cardsBucket).Get(didKey(id))), readHead(tx, document{Card, id})
		return nil
	})
	return envelope, h, err
}
