package content

import (
	"slices"
	"strings"

	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// A Lag says that another holder has a version of a site which this relay keeps
// and has not yet been able to take whole. Lags are held in memory, and found
// again after a restart, when the holders are next asked.
type Lag struct {
	DID did.DID `json:"did"`
	TS  float64 `json:"ts"`
	// Cause is empty while the version's blobs are arriving.
	Cause string `json:"cause,omitempty"`
	// Partial says that the version is served, but not all its blobs are here.
	Partial bool `json:"partial,omitzero"`
}

// NoteLag records that a site is behind.
func (s *Repository) NoteLag(id did.DID, lag Lag) {
	lag.DID = id
	if old, ok := s.lags.Load(id); !ok || lag.Cause != "" || old.(Lag).TS != lag.TS {
		s.lags.Store(id, lag)
	}
}

// caughtUp ends a site's lag when a version has been stored. A lag may rest on a
// peer's claim alone, so any newer version ends it, until the holders are next asked.
func (s *Repository) caughtUp(head site.Head, newer bool) {
	if lag, ok := s.lags.Load(head.DID); ok && (newer || lag.(Lag).TS <= head.Version.TS) {
		s.lags.Delete(head.DID)
	}
}

// Stale reports whether a newer version of a site is known than the one served.
func (s *Repository) Stale(id did.DID) bool {
	lag, ok := s.lags.Load(id)
	return ok && !lag.(Lag).Partial
}

// Lags lists the hosted and mirrored sites that have failed to take a version.
func (s *Repository) Lags() (lags []Lag) {
	for _, value := range s.lags.Range {
		lag := value.(Lag)
		head, err := s.store.Head(store.Site, lag.DID)
		if rule := s.store.Rule(lag.DID); err == nil && (rule.Blocked || !head.Kept() && !rule.Mirrored) {
			s.lags.Delete(lag.DID)
		} else if lag.Cause != "" {
			lags = append(lags, lag)
		}
	}
	slices.SortFunc(lags, func(a, b Lag) int { return strings.Compare(a.DID.String(), b.DID.String()) })
	return lags
}

// Damaged reports whether a blob of a DID's site is known to be damaged or missing.
func (s *Repository) Damaged(id did.DID) bool {
	_, damaged := s.damagedSites.Load(id)
	return damaged
}

// DamagedSites counts the sites for which [Repository.Damaged] is true.
func (s *Repository) DamagedSites() (count int) {
	for range s.damagedSites.Range {
		count++
	}
	return count
}
