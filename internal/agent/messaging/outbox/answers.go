package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
)

const (
	// An answer need not last, since a sender who gets none asks again.
	answerLife = 3 * 24 * time.Hour
	// maxAnswers is the backlog past which only the answers that are owed are queued.
	maxAnswers = 2000
)

// QueueAnswer stores the response to a relayed request. owed says that it must be
// kept however long the backlog is.
func (o *Outbox) QueueAnswer(tx *home.Tx, answer Answer, owed bool) {
	if owed || answers.Count(tx, everyone) < maxAnswers {
		answer.Expires = o.account.Now().Add(answerLife).UTC()
		answers.Put(tx, home.PeerKey(answer.To, answer.ID), answer)
	}
}

// Sweep drops the answers that have waited too long.
func (o *Outbox) Sweep(tx *home.Tx) {
	for key, answer := range answers.Scan(tx, everyone) {
		if o.account.Now().After(answer.Expires) {
			answers.Delete(tx, key)
		}
	}
}

// ShortID makes an ID of fixed length from any text.
func ShortID(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// sendAnswers returns only a failure of the home. Answers that cannot be sent wait.
func (r *round) sendAnswers(ctx context.Context, due []Answer) error {
	if len(due) == 0 {
		return nil
	}
	r.peer.Route = cmp.Or(r.peer.Route, due[0].Route)
	sent := 0
	for ; sent < len(due); sent++ {
		if err := r.postToMailbox(ctx, due[sent].ID, due[sent].Frame); err != nil {
			r.reportUnanswered(ctx, err, due[sent:])
			break
		}
	}
	return r.account.Update(func(tx *home.Tx) error {
		for i, answer := range due {
			key := home.PeerKey(answer.To, answer.ID)
			if i < sent {
				answers.Delete(tx, key)
			} else if waiting, found := answers.Get(tx, key); found {
				waiting.Later(r.account.Now(), firstRetry, lastRepeat)
				answers.Put(tx, key, waiting)
			}
		}
		return nil
	})
}

// reportUnanswered keeps quiet about retries, and about senders who were refused.
func (r *round) reportUnanswered(ctx context.Context, cause error, waiting []Answer) {
	untried := slices.ContainsFunc(waiting, func(a Answer) bool { return a.Next.IsZero() })
	if ctx.Err() == nil && untried && r.peer.Standing != consent.Unknown && r.Unanswered != nil {
		r.Unanswered(r.peer.DID, cause)
	}
}
