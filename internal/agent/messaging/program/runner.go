// Package program lets the owner's own program answer mail, as `relayd agent
// --exec` does. [Shell] makes a [Func] of a command line, and a [Runner] calls it.
package program

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"relayd/internal/agent/account"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/mail"
)

// A Func answers a message, or with no text does not. It is called for one
// message at a time, and must return soon after ctx ends.
type Func func(ctx context.Context, m inbox.Received) (reply string, err error)

// A Runner gives a program each message of the inbox, and queues its replies.
type Runner struct {
	Account *account.Account
	Outbox  *outbox.Outbox
	Changes *changes.Feed
	Program Func
	Log     *slog.Logger
	// callers has, by PeerKey(sender, messageId), a channel for each message whose
	// sender waits at the door.
	callers sync.Map
}

// Expect returns a channel that gets the program's reply to m, or nil if it gives
// none. Call it before m is stored, and stop when done waiting. The channel is nil
// if someone else already waits for that reply.
func (r *Runner) Expect(m mail.Message) (reply <-chan *mail.Message, stop func()) {
	key, replies := home.PeerKey(m.Metadata.From, m.MessageID), make(chan *mail.Message, 1)
	if _, taken := r.callers.LoadOrStore(key, replies); taken {
		return nil, func() {}
	}
	return replies, func() { r.callers.CompareAndDelete(key, replies) }
}

// Handle runs the program for one message. Its reply and the program's place in the
// inbox are stored together, so after a crash it may run again for a message, but
// only one reply is sent.
func (r *Runner) Handle(ctx context.Context, m inbox.Received) error {
	text, failure := r.Program(ctx, m)
	switch {
	case ctx.Err() != nil:
		return nil
	case failure != nil || m.ReplyTo != "":
		// An answer is never answered, or two programs would go on for ever.
		text = ""
	case text != "":
		if failure = mail.CheckText(text); failure != nil {
			text = ""
		}
	}
	caller, waiting := r.callers.LoadAndDelete(home.PeerKey(m.From, m.MessageID))
	var reply *mail.Message
	err := r.Account.Update(func(tx *home.Tx) error {
		inbox.SetHandled(tx, m.Seq)
		peer := home.GetPeer(tx, m.From)
		if text == "" || peer.Standing == consent.Blocked {
			return nil
		}
		asked, _ := inbox.Get(tx, m.Seq)
		signed, err := asked.Reply(text).Signed(r.Account.Key, r.Account.Now())
		// The door's response may be lost, so a caller who has an address is sent
		// the same message too.
		if reply = &signed; err != nil || (waiting && peer.Route == home.Route{}) {
			return err
		}
		out := outbox.Outgoing{Method: mail.MethodSend, Message: signed, Exposed: waiting, InboxWas: inbox.LastSeq(tx)}
		if err = r.Outbox.Enqueue(tx, &out); errors.Is(err, outbox.ErrFull) {
			failure, err = err, nil
		}
		return err
	})
	if failure != nil {
		r.Log.Warn("no reply is sent", "message_id", m.MessageID, "err", failure)
	}
	if waiting && err == nil {
		caller.(chan *mail.Message) <- reply
	}
	r.Changes.Announce(m.From)
	return err
}
