package messaging

import (
	"context"
	"errors"
	"fmt"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A Sent is a message that this process has just sent, with its reply if one has come.
type Sent struct {
	outbox.Sent
	// Reply is the text of ReplyMessage.
	Reply        string          `json:"reply,omitempty"`
	ReplyMessage *inbox.Received `json:"reply_message,omitzero"`
}

// Await waits up to d for a reply to a message, or for its refusal, and returns
// it as it then stands.
func (s *Service) Await(ctx context.Context, sent Sent, d time.Duration) (Sent, error) {
	return s.await(ctx, sent, d, func(now Sent) bool { return now.ReplyMessage != nil || now.Status == outbox.Rejected })
}

func (s *Service) await(ctx context.Context, sent Sent, d time.Duration, done func(Sent) bool) (Sent, error) {
	if d <= 0 || done(sent) {
		return sent, nil
	}
	waiting, stop := context.WithTimeout(ctx, d)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		newExchange(s, discard).run(waiting)
	}()
	var err error
	for running := true; running && err == nil && !done(sent); {
		running = changes.Wait(waiting, changes.LookInterval/4, s.changes.Next())
		sent, err = s.sent(sent.Seq)
	}
	stop()
	<-listening
	if err != nil || ctx.Err() != nil {
		return sent, err
	}
	// This sends the reply's receipt, and acknowledges the reply at the relay.
	_ = s.Sync(ctx) // The next command makes up for a failure.
	return s.sent(sent.Seq)
}

// AskTrust asks whether subject is a contact of whom, and waits up to d for the
// signed answer.
func (s *Service) AskTrust(ctx context.Context, whom string, subject did.DID, d time.Duration) (trusted bool, err error) {
	if to, err := s.Contacts.Address(whom); err == nil && to.DID == s.Account.DID() {
		peer, err := s.Contacts.Get(subject)
		return peer.Standing == consent.Contact, err
	}
	query := compose.Draft{To: whom, Content: outbox.Content{Text: mail.MethodTrust + " " + subject.String()}, ByOwner: true}
	sent, err := s.syncAround(ctx, func() (Sent, error) { return s.request(ctx, mail.MethodTrust, query) })
	if err == nil {
		sent, err = s.await(ctx, sent, d, func(now Sent) bool { return now.Status.Final() })
	}
	switch {
	case err != nil:
		return false, err
	case sent.Status == outbox.Delivered:
		return sent.Result == mail.TrustAnswer(subject.String(), true), nil
	case sent.Reason != "":
		return false, errors.New(sent.Reason)
	}
	return false, fmt.Errorf("%s did not answer within %s; ask again while its agent is running, or use a longer --wait", sent.To, d)
}

// sent reads one message of the outbox, with its reply if one has come.
func (s *Service) sent(seq uint64) (Sent, error) {
	return home.Read(s.Account.Identity, func(tx *home.Tx) Sent {
		out, _ := outbox.Get(tx, seq)
		sent := Sent{Sent: outbox.Describe(tx, home.GetPeer(tx, out.To()), out)}
		if sent.ReplyMessage = inbox.ReplyTo(tx, out.Message, out.InboxWas, out.InThread); sent.ReplyMessage != nil {
			sent.Reply = sent.ReplyMessage.Text
		}
		return sent
	})
}
