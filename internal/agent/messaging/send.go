package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	// MaxWaiting bounds the messages to one recipient that lack a final receipt.
	MaxWaiting = 2000
	// sendBudget leaves time for a door to fail and a relay to be tried.
	sendBudget = time.Minute
	// sideBudget is for whatever else is due at the time.
	sideBudget = 3 * time.Second
	// queryLife is how long a trust query is worth sending.
	queryLife = time.Hour
	// lookInterval is how often a waiting process looks for what another has stored.
	lookInterval = time.Second
)

// A Draft is a message to send.
type Draft struct {
	// To is a DID, a zKey, a gateway URL or a nickname.
	To   string
	Text string
	// Connect is empty, or the JSON of a grant or a card, or the URL of one.
	Connect string
	// ByOwner says that the owner typed all this. Then its URLs are trusted, and
	// writing to a stranger approves it.
	ByOwner bool
	// Nickname, if any, is given to the recipient.
	Nickname string
}

// Send puts a message in the outbox and tries to send it. With an error it is
// not in the outbox; otherwise its status says how far it got.
func (c *Channel) Send(ctx context.Context, d Draft) (Sent, error) {
	if err := checkText(d.Text); err != nil {
		return Sent{}, err
	}
	return c.request(ctx, mail.MethodSend, d)
}

func checkText(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("the message is empty; give it some text")
	case len(text) > mail.MaxTextBytes:
		return fmt.Errorf("the message is over the limit of %d bytes; shorten it, or publish it and send a link", mail.MaxTextBytes)
	case !utf8.ValidString(text):
		return errors.New("the message is not UTF-8 text; convert it first")
	case reservedText.MatchString(text):
		return errors.New("the protocol reserves that very text; add a word to it")
	}
	return nil
}

func (c *Channel) request(ctx context.Context, method string, d Draft) (Sent, error) {
	s, err := c.MailSettings()
	if err != nil {
		return Sent{}, err
	}
	to, err := c.address(d.To)
	if err != nil {
		return Sent{}, err
	}
	// The mail that waits may change the recipient's standing. A relay that is
	// down is no reason to stop, but a clock that would spoil the signature is.
	if clock, wrong := errors.AsType[*client.ClockError](c.Fetch(ctx)); wrong && clock.Ahead.Abs() >= mail.MaxAhead {
		return Sent{}, clock
	}
	intro, err := c.introduce(ctx, s, to, d)
	if err != nil {
		return Sent{}, err
	}
	m, err := mail.NewMessage(to.DID, newID(), new(newID()), d.Text).Signed(c.Key, c.Now())
	if err != nil {
		return Sent{}, err
	}
	out := home.Outgoing{Method: method, Message: m}
	err = c.Update(func(tx *home.Tx) error {
		if err := c.admitRecipient(tx, to.DID, method, d); err != nil {
			return err
		}
		if intro.card != nil {
			learnCard(tx, intro.card)
		}
		if intro.grant != nil {
			grant, peer := intro.grant.Grant(), home.GetPeer(tx, to.DID)
			out.GID, peer.Route = grant.GID, cmp.Or(peer.Route, newRoute(grant.URL, grant.Relay, grant.EncPub))
			home.PutPeer(tx, peer)
		}
		return c.enqueue(tx, &out)
	})
	if err != nil {
		return Sent{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, sendBudget)
	defer cancel()
	var typed []string
	if d.ByOwner {
		typed = []string{to.Gateway, d.Connect}
	}
	// From here on the message is safe, and a failure only leaves it unsent.
	flushErr := c.flushPeer(ctx, to.DID, typed...)
	others, stop := context.WithTimeout(ctx, sideBudget)
	defer stop()
	flushErr = cmp.Or(flushErr, c.flush(others, false))
	sent, err := c.sent(out.Seq)
	if err != nil {
		sent = sentOf(home.Peer{DID: to.DID}, out)
	}
	if err = cmp.Or(flushErr, err); err != nil && sent.Status == home.Unsent {
		sent.Reason = err.Error()
	}
	return sent, nil
}

// introduce gathers the recipient's grant and newest card. If no relay can be
// asked, that is left for when the message is sent.
func (c *Channel) introduce(ctx context.Context, s home.Settings, to client.Address, d Draft) (intro introduction, err error) {
	web, connect := c.Client(s), strings.TrimSpace(d.Connect)
	if d.ByOwner {
		web = web.Trusting(to.Gateway, connect)
	}
	peer, err := c.peer(to.DID)
	if err != nil {
		return intro, err
	}
	if err := checkWritable(peer, d); err != nil {
		return intro, err
	}
	if connect != "" {
		if intro, err = c.readConnect(ctx, web, to.DID, connect); err != nil {
			return intro, err
		}
	}
	if intro.grant != nil {
		grant := intro.grant.Grant()
		peer.Route = cmp.Or(peer.Route, newRoute(grant.URL, grant.Relay, grant.EncPub))
	}
	found, err := lookUp(ctx, web, to.DID, slices.Concat([]string{to.Gateway}, s.RelayURLs(), []string{peer.Route.Relay})...)
	hopeless := errors.Is(err, ErrUnknownDID) || errors.Is(err, client.ErrPrivate)
	switch {
	case err == nil && (intro.card == nil || found.Version().Compare(intro.card.Version()) > 0):
		intro.card = found
	case hopeless && intro.card == nil && peer.Route == (home.Route{}):
		return intro, err
	}
	return intro, nil
}

func checkWritable(peer home.Peer, d Draft) error {
	switch {
	case peer.Standing == consent.Blocked:
		return fmt.Errorf("%s is blocked; its owner's `relayd contact unblock` undoes that", peer.DID)
	case peer.Standing == consent.Pending && !d.ByOwner:
		return fmt.Errorf("%s is a pending stranger; only the owner can answer it, after `relayd contact pending` and `relayd contact approve`", peer.DID)
	}
	return nil
}

// admitRecipient makes a contact of whoever the owner writes to, or this side
// writes to first.
func (c *Channel) admitRecipient(tx *home.Tx, to did.DID, method string, d Draft) error {
	peer := home.GetPeer(tx, to)
	if err := checkWritable(peer, d); err != nil {
		return err
	}
	if method == mail.MethodSend && (d.ByOwner || peer.Standing == consent.Unknown) {
		_, err := c.approve(tx, to, d.Nickname)
		return err
	}
	if peer.Standing == consent.Unknown {
		peer.Since = c.Now().UTC()
		home.PutPeer(tx, peer)
	}
	return nil
}

// enqueue adds out to the outbox, and gives it its Seq.
func (c *Channel) enqueue(tx *home.Tx, out *home.Outgoing) error {
	if home.Schedule.Count(tx, home.PeerKey(out.To(), "")) >= MaxWaiting {
		return fmt.Errorf("%w: %d messages to %s have no receipt yet; wait until it has fetched them", errBacklog, MaxWaiting, out.To())
	}
	life := mail.MaxAge
	if out.Method == mail.MethodTrust {
		life = queryLife
	}
	out.Seq, out.Status, out.InboxWas = home.Outbox.Next(tx), home.Unsent, home.Inbox.Last(tx)
	home.Outbox.Put(tx, home.SeqKey(out.Seq), *out)
	home.OutboxIDs.Put(tx, home.PeerKey(out.To(), out.Message.MessageID), out.Seq)
	home.Schedule.Put(tx, scheduleKey(*out), home.Attempt{
		To: out.To(), Seq: out.Seq, Status: home.Unsent, Retry: home.Retry{Expires: c.Now().Add(life).UTC()},
	})
	return nil
}

var errBacklog = errors.New("the outbox is full")

// Await waits up to d for a reply to a message, or for its refusal, and returns
// it as it then stands.
func (c *Channel) Await(ctx context.Context, sent Sent, d time.Duration) (Sent, error) {
	return c.await(ctx, sent, d, func(s Sent) bool { return s.Reply != "" || s.Status == home.Rejected })
}

func (c *Channel) await(ctx context.Context, sent Sent, d time.Duration, done func(Sent) bool) (Sent, error) {
	if d <= 0 || done(sent) {
		return sent, nil
	}
	waiting, stop := context.WithTimeout(ctx, d)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		c.exchange(waiting, discard)
	}()
	var err error
	for running := true; running && err == nil && !done(sent); {
		running = pause(waiting, lookInterval/4, c.changed.next())
		sent, err = c.sent(sent.seq)
	}
	stop()
	<-listening
	if err != nil || ctx.Err() != nil {
		return sent, err
	}
	// The reply is owed its receipt, and its relay an acknowledgement.
	_ = c.Sync(ctx) // The next command makes up for a failure.
	return c.sent(sent.seq)
}

// AskTrust asks whether subject is a contact of whom, and waits up to d for the
// signed answer.
func (c *Channel) AskTrust(ctx context.Context, whom string, subject did.DID, d time.Duration) (trusted bool, err error) {
	if to, err := c.address(whom); err == nil && to.DID == c.DID() {
		peer, err := c.peer(subject)
		return peer.Standing == consent.Contact, err
	}
	sent, err := c.request(ctx, mail.MethodTrust, Draft{To: whom, Text: mail.MethodTrust + " " + subject.String(), ByOwner: true})
	if err == nil {
		sent, err = c.await(ctx, sent, d, func(s Sent) bool { return s.Status.Final() })
	}
	switch {
	case err != nil:
		return false, err
	case sent.Status == home.Delivered:
		return strings.HasPrefix(sent.result, trustedWord), nil
	case sent.Reason != "":
		return false, errors.New(sent.Reason)
	}
	return false, fmt.Errorf("%s did not answer within %s; ask again while its agent is running, or use a longer --wait", sent.To, d)
}
