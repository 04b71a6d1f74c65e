package content

import (
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// SetCommunityRules is [store.Store.SetCommunityRules].
func (s *Repository) SetCommunityRules(wanted map[did.DID]store.CommunityRule) (changed []did.DID, err error) {
	return s.store.SetCommunityRules(wanted)
}
