package content

import (
	"cmp"

	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// BlockedBy says, for a message, whose decision a DID's block is: "community" or "operator".
func (s *Repository) BlockedBy(id did.DID) string {
	if s.store.Rule(id).Community.Blocked {
		return "community"
	}
	return "operator"
}

// DropOutsidersCopies deletes the copies that came only from outsiders. A peer that
// was not recorded is "?". A member's mirror may have passed on an outsider's site,
// so it also deletes the copies of each DID whose copied card names one as its relay.
func (s *Repository) DropOutsidersCopies(outsider func(peer string) bool) error {
	livesOutside := map[did.DID]bool{}
	return s.store.DropCopies(func(e store.Entry) bool {
		if e.Kind == store.Card { // Cards come before sites.
			c, err := s.loadCard(e.DID)
			livesOutside[e.DID] = err == nil && c.Card().RelayPeer != "" && outsider(c.Card().RelayPeer)
		}
		return livesOutside[e.DID] || outsider(cmp.Or(e.Head.Peer, "?")) && (e.Head.SecondPeer == "" || outsider(e.Head.SecondPeer))
	})
}
