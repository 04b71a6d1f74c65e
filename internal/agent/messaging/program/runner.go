// Package program lets the owner's own program answer mail, as `relayd agent
// --exec` does. [Shell] makes a [Func] of a command line, and a [Runner] calls it.
package program

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"relayd/internal/agent/account"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/mail"
)

// A Func answers a message, or with empty content does not. It is called for one
// message at a time, and must return soon after ctx ends. The reply is in the
// message's thread and answers that message, unless it says otherwise.
type Func func(ctx context.Context, m Input) (reply outbox.Content, err error)

// An Input is a message as a program gets it.
type Input struct {
	inbox.Received
	// TextOnly is set when a reply with attachments or data could not be sent.
	TextOnly bool `json:"text_only,omitzero"`
}

// Text makes a [Func] of a function that answers with text alone.
func Text(answer func(context.Context, inbox.Received) (string, error)) Func {
	return func(ctx context.Context, m Input) (outbox.Content, error) {
		text, err := answer(ctx, m.Received)
		return outbox.Content{Text: text}, err
	}
}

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
// none that a door can carry. Call it before m is stored, and stop when done
// waiting. The channel is nil if someone else already waits for that reply.
func (r *Runner) Expect(m mail.Message) (reply <-chan *mail.Message, stop func()) {
	key, replies := home.PeerKey(m.Metadata.From, m.MessageID), make(chan *mail.Message, 1)
	if _, taken := r.callers.LoadOrStore(key, replies); taken {
		return nil, func() {}
	}
	return replies, func() { r.callers.CompareAndDelete(key, replies) }
}

// Run gives the program each message after last, whichever process has fetched it,
// until ctx ends.
func (r *Runner) Run(ctx context.Context, last uint64) error {
	for ctx.Err() == nil {
		changed := r.Changes.Next()
		var asked inbox.Message
		var next *Input
		err := r.Account.View(func(tx *home.Tx) error {
			for seq, m := range inbox.After(tx, last) {
				from := home.GetPeer(tx, m.Metadata.From)
				asked, next = m, &Input{inbox.Describe(tx, from, seq, m), contacts.CheckTakesAttachments(from) != nil}
				break
			}
			return nil
		})
		if err == nil && next != nil {
			last, err = next.Seq, r.handle(ctx, asked, *next)
		} else if err == nil {
			changes.Wait(ctx, changes.LookInterval, changed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// handle runs the program for one message. Its reply and the program's place in the
// inbox are stored together, so after a crash it may run again for a message, but
// only one reply is sent.
func (r *Runner) handle(ctx context.Context, asked inbox.Message, m Input) error {
	content, failure := r.Program(ctx, m)
	if ctx.Err() != nil {
		return nil
	}
	// Another program's answer is never answered, or the two would go on for ever.
	answering := failure == nil && !asked.Automatic() && (content.Text != "" || content.Attached() != nil)
	caller, waiting := r.callers.LoadAndDelete(home.PeerKey(m.From, m.MessageID))
	var inline *mail.Message
	err := r.Account.Update(func(tx *home.Tx) error {
		inbox.SetHandled(tx, m.Seq)
		if answering && !home.HasStanding(tx, m.From, consent.Blocked) {
			inline, failure = r.queueReply(tx, asked, content, waiting)
		}
		return nil
	})
	if failure != nil {
		r.Log.Warn("no reply is sent", "message_id", m.MessageID, "err", failure)
	}
	if waiting && err == nil {
		caller.(chan *mail.Message) <- inline
	}
	r.Changes.Announce(m.From)
	return err
}

// queueReply stores a reply, and returns it if it can also go in a door's response.
func (r *Runner) queueReply(tx *home.Tx, asked inbox.Message, content outbox.Content, atDoor bool) (*mail.Message, error) {
	if err := content.Check(); err != nil {
		return nil, err
	}
	content.ContextID, content.ReplyTo = cmp.Or(content.ContextID, asked.Context()), cmp.Or(content.ReplyTo, asked.MessageID)
	content.Automatic = true
	out, err := r.Outbox.Sign(asked.Metadata.From, content)
	if err != nil {
		return nil, err
	}
	attached := content.Attached()
	// A door's response is text alone, and must be in the context of its request.
	fitsDoor := atDoor && attached == nil && content.ContextID == asked.Context()
	out.Exposed, out.InboxWas = fitsDoor, inbox.LastSeq(tx)
	switch hasAddress := home.GetPeer(tx, out.To()).Route != (home.Route{}); {
	case asked.Unsigned() && !fitsDoor:
		return nil, errors.New("a walk-in can be answered only with text in its own context, and only while it waits")
	case asked.Unsigned():
	case fitsDoor && !hasAddress:
		outbox.RecordInline(tx, out)
	default:
		// The door's response may be lost, so a caller who has an address is sent
		// the same message too.
		err = r.Outbox.Enqueue(tx, &out, attached)
	}
	if !fitsDoor {
		return nil, err
	}
	return &out.Message, err
}
