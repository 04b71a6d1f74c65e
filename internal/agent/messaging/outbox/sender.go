package outbox

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"relayd/internal/agent/account"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	// maxRepeats bounds the repeats to one recipient in one flush, unless the owner
	// has asked for all of them.
	maxRepeats = 50
	// maxRounds is how many recipients are written to at once.
	maxRounds = 16
)

// A Sender takes what is due in an [Outbox] to its recipients. It is safe for
// concurrent use.
type Sender struct {
	// Unanswered, if set before use, is told when a receipt first fails to reach
	// someone who was let in. It is called concurrently.
	Unanswered func(to did.DID, cause error)

	account      *account.Account
	outbox       *Outbox
	contacts     *contacts.Book
	changes      *changes.Feed
	receiveReply func(*home.Tx, mail.Message)
	box          mail.BoxKey
	slots        chan struct{}
	// busy has the DIDs that a flush is writing to.
	busy sync.Map
}

// NewSender returns a sender for o. receiveReply is given each reply that comes
// in a door's response.
func NewSender(o *Outbox, book *contacts.Book, feed *changes.Feed, receiveReply func(*home.Tx, mail.Message)) *Sender {
	return &Sender{
		account: o.account, outbox: o, contacts: book, changes: feed, receiveReply: receiveReply,
		box: mail.NewBoxKey(o.account.Key), slots: make(chan struct{}, maxRounds),
	}
}

// Flush writes to everyone for whom something is due, and if eager to those with
// unsent mail. It returns only a failure of the home.
func (s *Sender) Flush(ctx context.Context, eager bool) error {
	found, err := s.outbox.scanDue(eager, everyone)
	if err != nil {
		return err
	}
	return s.FlushPeers(ctx, found.Peers)
}

// FlushPeers writes to these peers, except those whom another flush is writing to.
func (s *Sender) FlushPeers(ctx context.Context, peers map[did.DID]bool) error {
	var group errgroup.Group
	for peer := range peers {
		if _, busy := s.busy.LoadOrStore(peer, true); busy {
			continue
		}
		group.Go(func() error {
			s.slots <- struct{}{}
			var err error
			if ctx.Err() == nil {
				err = s.FlushPeer(ctx, peer)
			}
			<-s.slots
			// More may have come for this peer while other flushes passed it over.
			if s.busy.Delete(peer); err == nil {
				s.changes.Announce(peer)
			}
			return err
		})
	}
	return group.Wait()
}

// FlushPeer sends one DID its answers, its unsent mail and its due repeats, in
// order, up to the first failure. typed are URLs that the owner has just given.
func (s *Sender) FlushPeer(ctx context.Context, to did.DID, typed ...string) error {
	r := &round{Sender: s}
	var due []Answer
	var attempts []Attempt
	err := s.account.View(func(tx *home.Tx) error {
		r.settings, r.peer = home.Self.Get(tx), home.GetPeer(tx, to)
		due, attempts = answers.All(tx, home.PeerKey(to, "")), schedule.All(tx, home.PeerKey(to, ""))
		return nil
	})
	if err != nil {
		return err
	}
	r.web = s.account.Client(r.settings).Trusting(typed...)
	if err := r.sendAnswers(ctx, due); err != nil {
		return err
	}
	// Queued messages are repeated together, when the first is due, so that those
	// which a relay has lost come back in order.
	repeats := 0
	if i := slices.IndexFunc(attempts, func(a Attempt) bool { return a.Status == Queued }); i >= 0 {
		// Through the door, a message would overtake those that wait in the mailbox.
		r.avoidDoor = true
		if forced := attempts[i].Next.IsZero(); forced {
			repeats = len(attempts)
		} else if attempts[i].Due(s.account.Now()) {
			repeats = maxRepeats
		}
	}
	for i, attempt := range attempts {
		switch {
		case attempt.Status == Unsent:
		case attempt.Status == Queued && repeats > 0:
			repeats--
			r.refreshCard(ctx)
		case attempt.Status == Held && attempt.Due(s.account.Now()):
			r.refreshCard(ctx)
		default:
			continue
		}
		if failure := r.send(ctx, attempt.Seq, i == 0); failure != nil {
			return s.outbox.postpone(attempts[i:], failure)
		}
	}
	return nil
}
