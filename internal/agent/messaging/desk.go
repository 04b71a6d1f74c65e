package messaging

import (
	"context"
	"errors"
	"sync"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/mail"
)

// A Program answers a message, or with no text does not. It is called for one
// message at a time, and must return soon after ctx ends.
type Program func(ctx context.Context, m Received) (reply string, err error)

// A desk goes through the inbox for a running agent, whichever process fills it.
type desk struct {
	*Channel
	Agent
	// callers has, by PeerKey(sender, messageId), a channel for each message whose
	// sender waits at the door. It gets the reply, or nil.
	callers sync.Map
}

// startCursor returns the last message that is not the desk's business. A program
// resumes where one stopped, and the first starts at the inbox's end.
func (c *Channel) startCursor(program bool) (last uint64, err error) {
	err = c.Update(func(tx *home.Tx) error {
		last = home.Inbox.Last(tx)
		if progress := home.Upkeep.Get(tx); program && progress.Handled != nil {
			last = *progress.Handled
		} else if program {
			progress.Handled = &last
			home.Upkeep.Put(tx, progress)
		}
		return nil
	})
	return last, err
}

func (d *desk) work(ctx context.Context, last uint64) error {
	var told Inbox
	for ctx.Err() == nil {
		changed := d.changed.next()
		box, err := d.Inbox(last, 1)
		if err != nil {
			return err
		}
		if box.Pending > told.Pending {
			d.Log.Info("strangers are waiting; see `relayd contact pending`", "count", box.Pending)
		}
		if box.Note != told.Note && box.Note != "" {
			d.Log.Warn(box.Note)
		}
		if told = box; len(box.Messages) == 0 {
			pause(ctx, lookInterval, changed)
			continue
		}
		m := box.Messages[0]
		d.Log.Info("delivered", "from", m.From, "message_id", m.MessageID)
		if last = m.Seq; d.Program != nil {
			if err := d.handle(ctx, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// handle runs the program. Its reply and the cursor are stored together, so after
// a crash it may run again for a message, but is answered once.
func (d *desk) handle(ctx context.Context, m Received) error {
	text, failure := d.Program(ctx, m)
	switch {
	case ctx.Err() != nil:
		return nil
	case failure != nil || m.ReplyTo != "":
		// An answer is never answered, or two programs would go on for ever.
		text = ""
	case text != "":
		if failure = checkText(text); failure != nil {
			text = ""
		}
	}
	caller, waiting := d.callers.LoadAndDelete(home.PeerKey(m.From, m.MessageID))
	var reply *mail.Message
	err := d.Update(func(tx *home.Tx) error {
		progress := home.Upkeep.Get(tx)
		progress.Handled = &m.Seq
		home.Upkeep.Put(tx, progress)
		peer := home.GetPeer(tx, m.From)
		if text == "" || peer.Standing == consent.Blocked {
			return nil
		}
		asked, _ := home.Inbox.Get(tx, home.SeqKey(m.Seq))
		signed, err := d.replyTo(asked, text)
		// The door's response may be lost, so a caller who has an address is sent
		// the same message too.
		if reply = &signed; err != nil || (waiting && peer.Route == home.Route{}) {
			return err
		}
		if err = d.enqueue(tx, &home.Outgoing{Method: mail.MethodSend, Message: signed, Exposed: waiting}); errors.Is(err, errBacklog) {
			failure, err = err, nil
		}
		return err
	})
	if failure != nil {
		d.Log.Warn("no reply is sent", "message_id", m.MessageID, "err", failure)
	}
	if waiting && err == nil {
		caller.(chan *mail.Message) <- reply
	}
	d.stir(m.From)
	return err
}
