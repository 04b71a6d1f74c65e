package channel

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// The bounds of each back-off, which doubles in between.
const (
	// After a failure to send.
	firstRetry, lastRetry = time.Second, 5 * time.Minute
	// After a relay has taken a message, in case it is lost there.
	firstRepeat, lastRepeat = 5 * time.Second, 6 * time.Hour
	// After a "held" receipt, in case the final one is lost.
	firstReminder, lastReminder = time.Hour, 24 * time.Hour

	// maxRepeats bounds the repeats to one recipient in one flush, unless they were hurried.
	maxRepeats = 50
	// welcomeLife is how long a sign that a peer takes our mail is believed.
	welcomeLife = 20 * 24 * time.Hour
)

func scheduleKey(out home.Outgoing) string { return home.PeerKey(out.To(), home.SeqKey(out.Seq)) }

// hurry makes the scheduled messages with these statuses due at once.
func hurry(tx *home.Tx, prefix string, statuses ...home.Status) {
	for key, attempt := range home.Schedule.Scan(tx, prefix) {
		if slices.Contains(statuses, attempt.Status) {
			attempt.Now()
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
		attempt.Now()
	}
	switch out.Status {
	case home.Queued:
		attempt.Later(c.Now(), firstRepeat, lastRepeat)
	case home.OnHold:
		attempt.Later(c.Now(), firstReminder, lastReminder)
	}
	home.Schedule.Put(tx, scheduleKey(out), attempt)
}

// flush writes to everyone for whom something is due, and to those with unsent
// mail whom eager picks. It returns only a failure of the home.
func (c *Channel) flush(ctx context.Context, eager func(did.DID) bool) error {
	peers, err := home.Read(c.Identity, func(tx *home.Tx) map[did.DID]bool {
		peers, now := map[did.DID]bool{}, c.Now()
		var leader did.DID
		for _, a := range home.Schedule.Scan(tx, "") {
			if a.Status == home.Queued {
				if a.To == leader {
					continue // It goes with the first: see flushPeer.
				}
				leader = a.To
			}
			if a.Due(now) || (a.Status == home.Unsent && eager(a.To)) {
				peers[a.To] = true
			}
		}
		for _, a := range home.Answers.Scan(tx, "") {
			// A stranger who names a dead relay must not slow every command.
			if a.Due(now) || (eager(a.To) && home.GetPeer(tx, a.To).Standing == consent.Contact) {
				peers[a.To] = true
			}
		}
		return peers
	})
	if err != nil {
		return err
	}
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
				c.changed.ring()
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

// A trip is one round of sending to one peer.
type trip struct {
	*Channel
	settings home.Settings
	web      *client.Client
	peer     home.Peer
	// refreshed is set once the peer's card has been looked up, and lookupErr is
	// how that failed.
	refreshed bool
	lookupErr error
	avoidDoor bool
}

// send sends one request, after a redeem if it needs one.
func (t *trip) send(ctx context.Context, seq uint64, first bool) error {
	out, err := home.Read(t.Identity, func(tx *home.Tx) home.Outgoing {
		out, _ := home.Outbox.Get(tx, home.SeqKey(seq))
		return out
	})
	if err != nil || out.Status.Final() {
		return err
	}
	if t.peer.Route == (home.Route{}) {
		if t.refresh(ctx); t.lookupErr != nil {
			return t.lookupErr
		}
	}
	var doorErr error
	if t.peer.Route.Door != "" && (!t.avoidDoor || t.peer.Route.EncPub == "") {
		if doorErr = t.sendByDoor(ctx, out, first); doorErr == nil || t.peer.Route.EncPub == "" {
			return doorErr
		}
		// Both transports share one table of sightings, so this is safe even if
		// the door took it.
		t.avoidDoor = true
	}
	frames, err := t.frames(out, first)
	if err != nil {
		return err
	}
	for _, frame := range frames {
		plaintext, err := frame.Marshal()
		if err != nil {
			return err
		}
		// Behind a redeem it must not be taken for a copy that waits in front.
		id := frame.TextID()
		if len(frames) > 1 {
			id += "+"
		}
		if err := t.post(ctx, id, plaintext); err != nil {
			return errors.Join(doorErr, err)
		}
	}
	return t.Update(func(tx *home.Tx) error {
		// Its receipt may be here already.
		now, _ := home.Outbox.Get(tx, home.SeqKey(seq))
		if now.Status == home.Unsent && now.Introduce == out.Introduce {
			now.Status = home.Queued
		}
		now.Trouble, now.Exposed, now.Introduce = "", true, now.Introduce || len(frames) > 1
		t.putOutgoing(tx, now)
		return nil
	})
}

// frames is a request, led by a redeem if the peer may not know us. The first
// in line carries it for those behind.
func (t *trip) frames(out home.Outgoing, first bool) ([]mail.Frame, error) {
	request := mail.NewRequest(out.Method, mail.Params{Message: out.Message, Card: t.settings.Card})
	stranger := first && out.Message.Metadata.ReplyTo == "" && t.Now().Sub(t.peer.Welcomed) > welcomeLife
	gid := out.GID
	if gid == "" && (out.Introduce || stranger) {
		gid = cardGrant(t.peer)
	}
	if gid == "" || out.Method != mail.MethodSend || out.Status == home.OnHold {
		return []mail.Frame{request}, nil
	}
	id := out.Message.MessageID + redeemMark + shortHash(gid)[:8]
	proof, err := mail.NewMessage(out.To(), id, out.Message.ContextID, mail.MethodRedeem+" "+gid).Signed(t.Key, t.Now())
	return []mail.Frame{mail.NewRequest(mail.MethodRedeem, mail.Params{
		Message: proof, Card: t.settings.Card, GID: gid, Name: t.settings.Profile.DisplayName,
		URL: t.settings.DoorURL, Relay: t.settings.Mailbox().Address(), EncPub: t.box.EncPub(),
	}), request}, err
}
