package site

import (
	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
)

// A Head is what places an envelope among the others of its DID. It can be
// stored, and so proves nothing by itself. The zero Head is older than any other.
type Head struct {
	DID did.DID `json:"did"`
	// Version holds the twin's signature if there is one, and else Sig. A relay
	// that reads only twins therefore orders the envelopes as any other does.
	Version signed.Version `json:"version"`
	// Sig is the envelope's own signature.
	Sig      string `json:"sig"`
	Manifest bool   `json:"manifest,omitzero"`
	// Epoch is 0 if the envelope has none. The owner has signed it, either in
	// the envelope or in its site key.
	Epoch int64 `json:"epoch,omitzero"`
	// Key is the site key that signed the envelope, or zero if the owner did.
	Key did.DID `json:"key,omitzero"`
}

// HasTwin reports whether the envelope is a manifest with a twin.
func (h Head) HasTwin() bool { return h.Sig != h.Version.Sig }

// ByKey reports whether a site key signed the envelope.
func (h Head) ByKey() bool { return !h.Key.IsZero() }

// ETag is the entity tag of the envelope itself. That of its twin is Version.ETag().
func (h Head) ETag() string { return signed.Version{Sig: h.Sig}.ETag() }

// Compare orders two envelopes of an owner, or two of the site keys of one
// epoch. A manifest comes after its bare twin, and two manifests with one twin
// go by their own signatures.
func (h Head) Compare(other Head) int {
	switch order := h.Version.Compare(other.Version); {
	case order != 0:
		return order
	case h.Manifest && !other.Manifest:
		return 1
	case other.Manifest && !h.Manifest:
		return -1
	}
	return signed.Version{Sig: h.Sig}.Compare(signed.Version{Sig: other.Sig})
}

// Overrides reports whether h, a site key's manifest, is the site in place of
// the owner's newest envelope. floor is the greatest epoch that the owner is
// known to have signed.
func (h Head) Overrides(owner Head, floor int64) bool {
	return h.Epoch >= max(floor, owner.Epoch) && (owner.Version.IsZero() || h.Version.TS > owner.Version.TS)
}

// Supersedes reports whether a reader that has seen only these two envelopes
// takes h for the site, whoever signed each.
func (h Head) Supersedes(other Head) bool {
	switch {
	case h.ByKey() && !other.ByKey():
		return h.Overrides(other, 0)
	case other.ByKey() && !h.ByKey():
		return !h.Version.IsZero() && !other.Overrides(h, 0)
	case h.ByKey() && h.Epoch != other.Epoch:
		return h.Epoch > other.Epoch
	}
	return h.Compare(other) > 0
}
