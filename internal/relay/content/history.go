package content

import (
	"context"
	"errors"

	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// EachEarlier calls f with the earlier manifests of a site, newest first and one
// at a time. A damaged one is left out. They are for the site's owner alone.
func (s *Repository) EachEarlier(ctx context.Context, id did.DID, f func(manifest []byte) error) error {
	versions, err := s.store.Versions(id)
	if err != nil {
		return err
	}
	for _, e := range versions.Earlier {
		if !e.Head.Manifest {
			continue
		}
		m, err := s.storedManifest(ctx, id, e.Head.Sig)
		if err == nil {
			err = f(m.Bytes())
		}
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	return nil
}

// EarlierBlob returns a blob of a site's history as a file without a name, or
// [store.ErrNotFound]. It is for the site's owner alone.
func (s *Repository) EarlierBlob(id did.DID, hash site.Hash) (*File, error) {
	blob, err := s.store.EarlierBlob(id, hash)
	if err != nil {
		return nil, err
	}
	v := &Site{DID: id, repository: s, notCurrent: true}
	return v.blobFile(blob), nil
}

// DropCopiesFrom is [store.Store.DropCopiesFrom].
func (s *Repository) DropCopiesFrom(unwanted func(peer string) bool) error {
	return s.store.DropCopiesFrom(unwanted)
}

// ConfirmCopy is [store.Store.ConfirmCopy].
func (s *Repository) ConfirmCopy(kind store.Kind, id did.DID, peer string) error {
	return s.store.ConfirmCopy(kind, id, peer)
}
