package home

import (
	"time"

	"relayd/internal/wire/did"
)

// grants is keyed by GID.
var grants = NewTable[Grant]("grants")

// A Grant is the issuer's record of a contact grant.
type Grant struct {
	GID     string    `json:"gid"`
	Uses    int       `json:"uses"`
	Expires time.Time `json:"expires"`
	// Renews keeps the grant from expiring while it is in the card.
	Renews bool `json:"renews,omitzero"`
	// Private is set if it was never in the card. Format 1 did not record that.
	Private bool      `json:"private,omitzero"`
	Revoked bool      `json:"revoked,omitzero"`
	UsedBy  []did.DID `json:"used_by,omitempty"`
}

// Left is how many more DIDs may redeem the grant.
func (g Grant) Left() int { return max(g.Uses-len(g.UsedBy), 0) }

// GetGrant returns the grant with a GID, or the zero grant and false.
func GetGrant(tx *Tx, gid string) (Grant, bool) { return grants.Get(tx, gid) }

// PutGrant stores a grant.
func PutGrant(tx *Tx, grant Grant) { grants.Put(tx, grant.GID, grant) }

// AllGrants lists every grant that has been issued.
func AllGrants(tx *Tx) []Grant { return grants.All(tx, "") }
