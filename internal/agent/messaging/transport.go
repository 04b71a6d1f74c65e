package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
)

// refresh looks for a newer card, once in a trip.
func (t *trip) refresh(ctx context.Context) {
	if t.refreshed {
		return
	}
	t.refreshed = true
	var found *card.Verified
	if found, t.lookupErr = lookUp(ctx, t.web, t.peer.DID, append(t.settings.RelayURLs(), t.peer.Route.Relay)...); t.lookupErr == nil {
		t.lookupErr = t.learn(found)
	}
}

func (t *trip) learn(v *card.Verified) error {
	return t.Update(func(tx *home.Tx) error {
		learnCard(tx, v)
		// A stranger who is being refused has no record.
		t.peer.Route = routeOf(v.Card())
		if known := home.GetPeer(tx, v.DID()); known.Card != nil {
			t.peer = known
		}
		return nil
	})
}

// post seals plaintext and leaves it in the peer's mailbox, through our relay or
// else through its own.
func (t *trip) post(ctx context.Context, id string, plaintext []byte) error {
	if t.peer.Route.EncPub == "" {
		t.refresh(ctx)
	}
	if t.peer.Route.EncPub == "" {
		return cmp.Or(t.lookupErr, fmt.Errorf("the card of %s has no key for sealed mail; ask its owner to run `relayd init`", t.peer.DID))
	}
	item, err := t.box.Seal(t.peer.DID, t.peer.Route.EncPub, id, plaintext)
	if err != nil {
		return fmt.Errorf("%w; ask the recipient to publish its card again", err)
	}
	var failure error
	tried := map[string]bool{"": true}
	// Each refusal may bring a newer card, and so another relay to try.
	for url := t.settings.Mailbox().URL; !tried[url] && len(tried) <= maxRelays; url = t.peer.Route.Relay {
		tried[url] = true
		err := t.web.Relay(url).Send(ctx, item)
		if err == nil || client.Code(err) == api.MailboxFull {
			return err
		}
		// That a mailbox is elsewhere explains nothing once that place has failed.
		if code := client.Code(failure); code == api.NoMailbox || code == api.Moved {
			failure = nil
		}
		failure = errors.Join(failure, err)
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			if v, err := card.Verify(refusal.Card); err == nil && v.DID() == t.peer.DID {
				failure = errors.Join(failure, t.learn(v))
			}
		}
	}
	return failure
}

// maxRelays bounds the relays that one item is offered to.
const maxRelays = 4

// sendByDoor returns nil once the door has given its word on out.
func (t *trip) sendByDoor(ctx context.Context, out home.Outgoing, first bool) error {
	// A door takes only a fresh signature. A relay takes an old one, so only for
	// a peer with no mailbox is it worth knowing whether anyone has seen it.
	unseen := false
	if t.peer.Route.EncPub == "" {
		var err error
		if out, unseen, err = t.expose(out.Seq); err != nil {
			return err
		}
	}
	frames, err := t.frames(out, first)
	for i := 0; i < len(frames) && err == nil; i++ {
		err = t.knock(ctx, frames[i], len(frames) > 1)
	}
	if unreachable, ok := errors.AsType[*client.UnreachableError](err); ok && unseen && unreachable.NeverSent() {
		return errors.Join(err, t.Update(func(tx *home.Tx) error {
			now, _ := home.Outbox.Get(tx, home.SeqKey(out.Seq))
			now.Exposed = now.Status != home.Unsent
			home.Outbox.Put(tx, home.SeqKey(out.Seq), now)
			return nil
		}))
	}
	return err
}

// expose signs a request afresh if no one can have taken it, and records that
// from now on someone may.
func (t *trip) expose(seq uint64) (out home.Outgoing, unseen bool, err error) {
	err = t.Update(func(tx *home.Tx) (err error) {
		out, _ = home.Outbox.Get(tx, home.SeqKey(seq))
		if unseen = !out.Exposed; unseen && t.Now().Sub(out.Message.Time()).Abs() > mail.DoorSkew/2 {
			out.Message, err = out.Message.Signed(t.Key, t.Now())
		}
		out.Exposed = true
		home.Outbox.Put(tx, home.SeqKey(seq), out)
		return err
	})
	return out, unseen, err
}

func (t *trip) knock(ctx context.Context, request mail.Frame, introduced bool) error {
	door := t.peer.Route.Door
	body, err := request.Marshal()
	if err != nil {
		return err
	}
	if body, err = t.web.Knock(ctx, door, body); err != nil {
		return err
	}
	response, malformed := mail.ParseFrame(body)
	if malformed != nil || response.Method != "" {
		return fmt.Errorf("%s does not answer as a door does; tell its owner", door)
	}
	// These say that the door is someone else's now, or that the message has
	// waited too long for it. Neither is the recipient's last word.
	if e := response.Error; e != nil && (e.Code == mail.CodeRecipient || (e.Code == mail.CodeStale && e.Data == nil && t.peer.Route.EncPub != "")) {
		return fmt.Errorf("%s says: %w", door, e.Code.Err())
	}
	response.ID = request.ID
	settled := false
	err = t.Update(func(tx *home.Tx) error {
		if out, found := findOutgoing(tx, t.peer.DID, request.TextID()); found && introduced {
			out.Introduce = true
			home.Outbox.Put(tx, home.SeqKey(out.Seq), out)
		}
		settled = t.settle(tx, t.peer.DID, response, true)
		return nil
	})
	t.stir(t.peer.DID)
	if err != nil || settled || request.Method == mail.MethodRedeem {
		return err
	}
	if response.Error != nil && response.Error.Code == mail.CodeIntroduction && !introduced {
		return t.reintroduce(ctx, request.TextID())
	}
	return fmt.Errorf("the answer from %s is not signed by %s; tell its owner", door, t.peer.DID)
}

// reintroduce sends a message again behind a redeem, before any that follow it.
func (t *trip) reintroduce(ctx context.Context, messageID string) error {
	out, err := home.Read(t.Identity, func(tx *home.Tx) home.Outgoing {
		out, _ := findOutgoing(tx, t.peer.DID, messageID)
		return out
	})
	if err != nil {
		return err
	}
	if cardGrant(t.peer) == "" {
		return mail.CodeIntroduction.Err()
	}
	return t.sendByDoor(ctx, out, true)
}
