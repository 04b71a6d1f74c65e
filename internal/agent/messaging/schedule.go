package messaging

import (
	"errors"
	"slices"
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
)

// The bounds of each back-off, which doubles in between.
const (
	// After a failure to send.
	firstRetry, lastRetry = time.Second, 5 * time.Minute
	// After a relay has taken a message, in case it is lost there.
	firstRepeat, lastRepeat = 5 * time.Second, 6 * time.Hour
	// After a "held" receipt, in case the final one is lost.
	firstReminder, lastReminder = time.Hour, 24 * time.Hour
)

func scheduleKey(out home.Outgoing) string { return home.PeerKey(out.To(), home.SeqKey(out.Seq)) }

// hurry makes the scheduled messages with these statuses due at once.
func hurry(tx *home.Tx, prefix string, statuses ...home.Status) {
	for key, attempt := range home.Schedule.Scan(tx, prefix) {
		if slices.Contains(statuses, attempt.Status) {
			attempt.Reset()
			home.Schedule.Put(tx, key, attempt)
		}
	}
}

// putOutgoing stores out, and schedules its next sending by its status.
func (c *Channel) putOutgoing(tx *home.Tx, out home.Outgoing) {
	home.Outbox.Put(tx, home.SeqKey(out.Seq), out)
	attempt, found := home.Schedule.Get(tx, scheduleKey(out))
	if !found || out.Status.Final() {
		home.Schedule.Delete(tx, scheduleKey(out))
		return
	}
	if attempt.Status != out.Status {
		attempt.Status = out.Status
		attempt.Reset()
	}
	switch out.Status {
	case home.Queued:
		attempt.Later(c.Now(), firstRepeat, lastRepeat)
	case home.OnHold:
		attempt.Later(c.Now(), firstReminder, lastReminder)
	}
	home.Schedule.Put(tx, scheduleKey(out), attempt)
}

// postpone backs off the messages that a failure has kept from being sent.
func (c *Channel) postpone(schedule []home.Attempt, failure error) error {
	least := firstRetry
	if refusal, ok := errors.AsType[*api.Error](failure); ok {
		least = min(max(least, refusal.RetryAfter), lastRetry)
	}
	return c.Update(func(tx *home.Tx) error {
		for _, planned := range schedule {
			key := home.PeerKey(planned.To, home.SeqKey(planned.Seq))
			attempt, found := home.Schedule.Get(tx, key)
			if !found || (attempt.Status != home.Unsent && !attempt.Due(c.Now())) {
				continue
			}
			most := lastRepeat
			if out, _ := home.Outbox.Get(tx, home.SeqKey(attempt.Seq)); out.Status == home.Unsent {
				most, out.Trouble = lastRetry, failure.Error()
				home.Outbox.Put(tx, home.SeqKey(out.Seq), out)
			}
			attempt.Later(c.Now(), least, most)
			home.Schedule.Put(tx, key, attempt)
		}
		return nil
	})
}
