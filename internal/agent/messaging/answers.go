package messaging

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
)

const (
	// An answer need not last, since a sender who gets none asks again.
	answerLife = 3 * 24 * time.Hour
	// maxAnswers is the backlog past which only a contact, or a message that
	// was just accepted, is answered.
	maxAnswers = 2000
)

// queueAnswer stores the response to a relayed request.
func (c *Channel) queueAnswer(tx *home.Tx, to did.DID, frameID jsontext.Value, req request, o outcome) error {
	peer := home.GetPeer(tx, to)
	if o.silent() || peer.Standing == consent.Blocked {
		return nil
	}
	owed := peer.Standing == consent.Contact || (o.fate != "" && !o.repeat && req.gid == "")
	if !owed && home.Answers.Count(tx, "") >= maxAnswers {
		return nil
	}
	frame, err := c.response(req.message, o)
	if err != nil {
		return err
	}
	frame.ID = frameID
	answer := home.Answer{To: to, Route: req.route, Retry: home.Retry{Expires: c.Now().Add(answerLife).UTC()}}
	if req.card != nil {
		answer.Route = routeOf(req.card.Card())
	}
	// The same answer gets the same ID, so a mailbox keeps one of them.
	answer.ID = shortHash(fmt.Sprintf("%s %s %s %v", frameID, o.fate, o.text, o.refusal))
	if answer.Frame, err = frame.Marshal(); err != nil {
		return err
	}
	home.Answers.Put(tx, home.PeerKey(to, answer.ID), answer)
	return nil
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// sendAnswers returns only a failure of the home. Answers that cannot be sent wait.
func (t *trip) sendAnswers(ctx context.Context, answers []home.Answer) error {
	if len(answers) == 0 {
		return nil
	}
	t.peer.Route = cmp.Or(t.peer.Route, answers[0].Route)
	sent := 0
	for ; sent < len(answers); sent++ {
		if err := t.post(ctx, answers[sent].ID, answers[sent].Frame); err != nil {
			t.reportUnanswered(ignoreEnd(ctx, err), answers[sent:])
			break
		}
	}
	return t.Update(func(tx *home.Tx) error {
		for i, answer := range answers {
			key := home.PeerKey(answer.To, answer.ID)
			if i < sent {
				home.Answers.Delete(tx, key)
			} else if waiting, found := home.Answers.Get(tx, key); found {
				waiting.Later(t.Now(), firstRetry, lastRepeat)
				home.Answers.Put(tx, key, waiting)
			}
		}
		return nil
	})
}

// reportUnanswered keeps quiet about retries, and about senders who were refused.
func (t *trip) reportUnanswered(cause error, waiting []home.Answer) {
	untried := slices.ContainsFunc(waiting, func(a home.Answer) bool { return a.Next.IsZero() })
	if cause != nil && untried && t.peer.Standing != consent.Unknown && t.Unanswered != nil {
		t.Unanswered(t.peer.DID, cause)
	}
}
