package outbox

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
)

const (
	// Strangers' unstored answers are limited to this rate, which is well under a
	// relay's limit for one client. So a flood cannot use up what real mail needs.
	onceRate, onceBurst = 2, 40
	// A stranger's unstored answer gets strangerTimeout to be sent, and any other onceTimeout.
	strangerTimeout = 3 * time.Second
	onceTimeout     = 30 * time.Second
	// maxOnce bounds the unstored answers that wait to be sent.
	maxOnce = 200
)

// A OnceAnswer is tried once and never stored. Losing one is harmless, since its
// recipient repeats the request.
type OnceAnswer struct {
	Answer
	// ToStranger is set if the recipient is neither a contact nor a linked device.
	ToStranger bool
}

type onceQueue struct {
	mu        sync.Mutex
	waiting   []OnceAnswer
	strangers *rate.Limiter
}

// SendOnce hands answers to the next [Sender.FlushOnce]. One for a stranger is
// dropped if there have been too many.
func (s *Sender) SendOnce(answers ...OnceAnswer) {
	s.once.mu.Lock()
	defer s.once.mu.Unlock()
	for _, answer := range answers {
		if len(s.once.waiting) < maxOnce && (!answer.ToStranger || s.once.strangers.Allow()) {
			s.once.waiting = append(s.once.waiting, answer)
		}
	}
}

// HasOnce reports whether [Sender.FlushOnce] has anything to send.
func (s *Sender) HasOnce() bool {
	s.once.mu.Lock()
	defer s.once.mu.Unlock()
	return len(s.once.waiting) > 0
}

// FlushOnce tries each answer that [Sender.SendOnce] was given.
func (s *Sender) FlushOnce(ctx context.Context) {
	s.once.mu.Lock()
	waiting := s.once.waiting
	s.once.waiting = nil
	s.once.mu.Unlock()

	byPeer, timeouts := map[did.DID][]Answer{}, map[did.DID]time.Duration{}
	for _, answer := range waiting {
		byPeer[answer.To], timeouts[answer.To] = append(byPeer[answer.To], answer.Answer), onceTimeout
		if answer.ToStranger {
			timeouts[answer.To] = strangerTimeout
		}
	}
	var wg sync.WaitGroup
	for to, list := range byPeer {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, timeouts[to])
			defer cancel()
			if r, err := home.Read(s.account.Identity, func(tx *home.Tx) *round { return s.newRound(tx, to) }); err == nil {
				r.sendAnswers(ctx, list)
			}
		})
	}
	wg.Wait()
}
