package messaging

import (
	"context"
	"fmt"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/mail"
)

const sweepInterval = 24 * time.Hour

// upkeep removes what has run out, and sends the card where it is owed. Call it
// only after the mailbox has taken a listen token: that vouches for the clock.
func (c *Channel) upkeep(ctx context.Context) error {
	daily := false
	err := c.Update(func(tx *home.Tx) error {
		c.expire(tx)
		if daily = c.Now().Sub(home.Upkeep.Get(tx).Swept).Abs() >= sweepInterval; daily {
			c.sweep(tx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.KeepCard(ctx, daily); err != nil {
		return fmt.Errorf("the card is not published: %w", err)
	}
	return nil
}

func (c *Channel) expire(tx *home.Tx) {
	for _, attempt := range home.Schedule.Scan(tx, "") {
		if c.Now().After(attempt.Expires) {
			out, _ := home.Outbox.Get(tx, home.SeqKey(attempt.Seq))
			out.Status = home.Expired
			c.putOutgoing(tx, out)
		}
	}
}

// sweep forgets old answers, strangers and sightings.
func (c *Channel) sweep(tx *home.Tx) {
	now, progress := c.Now(), home.Upkeep.Get(tx)
	progress.Swept = now.UTC()
	for key, answer := range home.Answers.Scan(tx, "") {
		if now.After(answer.Expires) {
			home.Answers.Delete(tx, key)
		}
	}
	for _, standing := range []consent.Standing{consent.Unknown, consent.Pending, consent.Connected} {
		for _, id := range home.Standings.Scan(tx, home.StandingKey(standing)) {
			peer := home.GetPeer(tx, id)
			if now.Sub(peer.Since) <= consent.StrangerLife {
				continue
			}
			if standing == consent.Pending {
				// The sender learns of it from the receipt of its next reminder.
				c.dismiss(tx, peer, consent.Unknown)
			}
			home.DeletePeer(tx, id)
		}
	}
	for key, seen := range home.Seen.Scan(tx, "") {
		if now.Sub(seen.Signed) > mail.MaxAge {
			home.Seen.Delete(tx, key)
			if seen.Signed.After(progress.Forgotten) {
				progress.Forgotten = seen.Signed
			}
		}
	}
	home.Upkeep.Put(tx, progress)
}
