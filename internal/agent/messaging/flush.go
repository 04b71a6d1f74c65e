package messaging

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
)

// maxRepeats bounds the repeats to one recipient in one flush, unless they were hurried.
const maxRepeats = 50

// flush writes to everyone for whom something is due, and if eager to those with
// unsent mail. It returns only a failure of the home.
func (c *Channel) flush(ctx context.Context, eager bool) error {
	found, err := c.survey(eager, everyone)
	if err != nil {
		return err
	}
	return c.flushPeers(ctx, found.due)
}

// flushPeers passes over those whom another flush is writing to.
func (c *Channel) flushPeers(ctx context.Context, peers map[did.DID]bool) error {
	var group errgroup.Group
	for peer := range peers {
		if _, busy := c.busy.LoadOrStore(peer, true); busy {
			continue
		}
		group.Go(func() error {
			c.senders <- struct{}{}
			var err error
			if ctx.Err() == nil {
				err = c.flushPeer(ctx, peer)
			}
			<-c.senders
			// More may have come for this peer while other flushes passed it over.
			if c.busy.Delete(peer); err == nil {
				c.stir(peer)
			}
			return err
		})
	}
	return group.Wait()
}

// flushPeer sends one DID its answers, its unsent mail and its due repeats, in
// order, up to the first failure. typed are URLs that the owner has just given.
func (c *Channel) flushPeer(ctx context.Context, to did.DID, typed ...string) error {
	t := &trip{Channel: c}
	var answers []home.Answer
	var schedule []home.Attempt
	err := c.View(func(tx *home.Tx) error {
		t.settings, t.peer = home.Self.Get(tx), home.GetPeer(tx, to)
		answers, schedule = home.Answers.All(tx, home.PeerKey(to, "")), home.Schedule.All(tx, home.PeerKey(to, ""))
		return nil
	})
	if err != nil {
		return err
	}
	t.web = c.Client(t.settings).Trusting(typed...)
	if err := t.sendAnswers(ctx, answers); err != nil {
		return err
	}
	// Queued messages are repeated together, when the first is due, so that those
	// which a relay has lost come back in order.
	repeats := 0
	if i := slices.IndexFunc(schedule, func(a home.Attempt) bool { return a.Status == home.Queued }); i >= 0 {
		// Through the door, a message would overtake those that wait in the mailbox.
		t.avoidDoor = true
		if hurried := schedule[i].Next.IsZero(); hurried {
			repeats = len(schedule)
		} else if schedule[i].Due(c.Now()) {
			repeats = maxRepeats
		}
	}
	for i, attempt := range schedule {
		switch {
		case attempt.Status == home.Unsent:
		case attempt.Status == home.Queued && repeats > 0:
			repeats--
			t.refresh(ctx)
		case attempt.Status == home.OnHold && attempt.Due(c.Now()):
			t.refresh(ctx)
		default:
			continue
		}
		if failure := t.send(ctx, attempt.Seq, i == 0); failure != nil {
			return c.postpone(schedule[i:], failure)
		}
	}
	return nil
}
