package messaging

import (
	"sync"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
)

const (
	// surveyRate is how many records a second a running agent spends on looking
	// through all that it has to send, and lastSurvey is its longest pause.
	surveyRate = 500
	lastSurvey = 30 * time.Second
	// maxStirred bounds a [peerSet]. The next whole survey finds those left out.
	maxStirred = 1000
	// everyone is the prefix of every key.
	everyone = ""
)

// A survey is who must be written to now.
type survey struct {
	due map[did.DID]bool
	// read counts the records that it took to find out.
	read int
}

// survey looks through the messages and answers whose keys have these prefixes.
// If eager, what is unsent is due whatever its back-off.
func (c *Channel) survey(eager bool, prefixes ...string) (survey, error) {
	return home.Read(c.Identity, func(tx *home.Tx) survey {
		found, now := survey{due: map[did.DID]bool{}}, c.Now()
		for _, prefix := range prefixes {
			var leader did.DID
			for _, a := range home.Schedule.Scan(tx, prefix) {
				found.read++
				if a.Status == home.Queued {
					if a.To == leader {
						continue // It goes with the first: see flushPeer.
					}
					leader = a.To
				}
				if a.Due(now) || (eager && a.Status == home.Unsent) {
					found.due[a.To] = true
				}
			}
			for _, a := range home.Answers.Scan(tx, prefix) {
				found.read++
				// A stranger who names a dead relay must not slow every command.
				if a.Due(now) || (eager && home.GetPeer(tx, a.To).Standing == consent.Contact) {
					found.due[a.To] = true
				}
			}
		}
		return found
	})
}

// A watch finds a running agent's work at a cost that does not grow with the
// backlog. What this process stores is found at once, by its peer. What the clock
// or another process makes due needs a whole survey, and those are spaced by size.
type watch struct {
	*Channel
	// whole is when the next whole survey is due.
	whole time.Time
}

func (w *watch) look(now time.Time) (survey, error) {
	stirred := w.stirred.take()
	if !now.Before(w.whole) {
		found, err := w.survey(false, everyone)
		w.whole = now.Add(min(max(lookInterval, time.Duration(found.read)*time.Second/surveyRate), lastSurvey))
		return found, err
	}
	if len(stirred) == 0 {
		return survey{}, nil
	}
	var prefixes []string
	for peer := range stirred {
		prefixes = append(prefixes, home.PeerKey(peer, ""))
	}
	return w.survey(false, prefixes...)
}

// stir announces a committed change to the mail of these peers.
func (c *Channel) stir(peers ...did.DID) {
	c.stirred.add(peers)
	c.changed.ring()
}

// A peerSet is safe for concurrent use.
type peerSet struct {
	mu    sync.Mutex
	peers map[did.DID]bool
}

func (s *peerSet) add(peers []did.DID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peers == nil {
		s.peers = map[did.DID]bool{}
	}
	for _, peer := range peers {
		if len(s.peers) < maxStirred {
			s.peers[peer] = true
		}
	}
}

// take empties the set.
func (s *peerSet) take() (peers map[did.DID]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	peers, s.peers = s.peers, nil
	return peers
}
