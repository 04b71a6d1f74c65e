package store

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

var (
	// ErrRollback means that an envelope is not newer than one seen before.
	ErrRollback = errors.New("not newer than the envelope already seen")
	// ErrRevoked means that a manifest's site key is of an epoch that its owner has ended.
	ErrRevoked = errors.New("the owner has revoked this site key")
)

// A Source is who sent an envelope, which decides what counts as newer and
// whether it is hosted. Its values are part of the file's format.
type Source int

const (
	// FromClient needs a greater ts, and makes the envelope hosted.
	FromClient Source = iota
	// FromPeer needs a greater (ts, sig), and is a copy unless what it
	// replaces was hosted or the DID is mirrored.
	FromPeer
)

// CheckNewer is the rollback rule: it returns [ErrRollback] unless v may
// replace old.
func CheckNewer(v signed.Version, old Head, from Source) error {
	seen := old.Version
	if seen.IsZero() || v == seen || v.TS > seen.TS || (from == FromPeer && v.Compare(seen) > 0) {
		return nil
	}
	return rollback(v, seen)
}

func rollback(v, seen signed.Version) error {
	text := func(ts float64) string { return strconv.FormatFloat(ts, 'f', -1, 64) }
	return fmt.Errorf("ts %s is %w, which has ts %s", text(v.TS), ErrRollback, text(seen.TS))
}

// CheckSiteOrder is [CheckNewer] for a site, which a site key may have signed.
// It can also return [ErrRevoked].
func CheckSiteOrder(e site.Head, old Head, from Source) error {
	if e.ByKey() && e.Epoch < old.Floor {
		return fmt.Errorf("%w: it is for epoch %d, and the site is at epoch %d", ErrRevoked, e.Epoch, old.Floor)
	}
	old = old.withFloor(e.Epoch)
	switch current := old.Envelope(); {
	case e.ByKey() && !old.ByKey():
		if !e.Overrides(current, old.Floor) {
			return rollback(e.Version, old.Version)
		}
		return nil
	case old.ByKey() && !e.ByKey():
		if current.Overrides(e, old.Floor) {
			return fmt.Errorf("%w and is from a site key (`relayd site key revoke` ends that key)", rollback(e.Version, old.Version))
		}
		return nil
	case e.Manifest && e.Version == old.Version && e.Compare(current) < 0:
		return rollback(e.Version, old.Version) // Two manifests share one twin.
	}
	return CheckNewer(e.Version, old, from)
}

// ByKey reports whether a site key signed the newest version of a site.
func (h Head) ByKey() bool { return !h.Key.IsZero() }

// Envelope describes the newest version of a site. It lacks the DID, and an
// owner's epoch.
func (h Head) Envelope() site.Head {
	e := site.Head{Version: h.Version, Sig: cmp.Or(h.ManifestSig, h.Version.Sig), Manifest: h.ManifestSig != "", Key: h.Key}
	if h.ByKey() {
		e.Epoch = h.Floor
	}
	return e
}

func (h *Head) setEnvelope(e site.Head) {
	switch {
	case !e.ByKey():
		h.Owner = signed.Version{}
	case !h.ByKey():
		h.Owner = h.Version
	}
	h.Version, h.Key, h.ManifestSig = e.Version, e.Key, ""
	if e.Manifest {
		h.ManifestSig = e.Sig
	}
}

// withFloor returns the order of a site once its owner has signed an epoch. If
// that ends a site key, the owner's own newest version is the mark again.
func (h Head) withFloor(epoch int64) Head {
	if epoch > h.Floor && h.ByKey() {
		h.Version, h.Owner, h.Key, h.ManifestSig = h.Owner, signed.Version{}, did.DID{}, ""
	}
	h.Floor = max(h.Floor, epoch)
	return h
}
