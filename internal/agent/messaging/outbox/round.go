package outbox

import (
	"context"
	"errors"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/mail"
)

// welcomeLife is how long a sign that a peer takes our mail is believed.
const welcomeLife = 20 * 24 * time.Hour

// A round sends one peer what is due to it.
type round struct {
	*Sender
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
func (r *round) send(ctx context.Context, seq uint64, first bool) error {
	out, err := home.Read(r.account.Identity, func(tx *home.Tx) Outgoing {
		out, _ := outgoing.Get(tx, home.SeqKey(seq))
		return out
	})
	if err != nil || out.Status.Final() {
		return err
	}
	if r.peer.Route == (home.Route{}) {
		if r.refreshCard(ctx); r.lookupErr != nil {
			return r.lookupErr
		}
	}
	var doorErr error
	if r.peer.Route.Door != "" && (!r.avoidDoor || r.peer.Route.EncPub == "") {
		if doorErr = r.sendByDoor(ctx, out, first); doorErr == nil || r.peer.Route.EncPub == "" {
			return doorErr
		}
		// The recipient accepts a message once, however it arrives, so this is
		// safe even if the door took it.
		r.avoidDoor = true
	}
	frames, err := r.frames(out, first)
	if err != nil {
		return err
	}
	for _, frame := range frames {
		plaintext, err := frame.Marshal()
		if err != nil {
			return err
		}
		// A mailbox keeps one item for each ID. A copy sent without the redeem may
		// still wait there, so this one needs another ID to be stored after the redeem.
		id := frame.TextID()
		if len(frames) > 1 {
			id += "+"
		}
		if err := r.postToMailbox(ctx, id, plaintext); err != nil {
			return errors.Join(doorErr, err)
		}
	}
	return r.account.Update(func(tx *home.Tx) error {
		// Its receipt may be here already.
		now, _ := outgoing.Get(tx, home.SeqKey(seq))
		if now.Status == Unsent && now.Introduce == out.Introduce {
			now.Status = Queued
		}
		now.LastError, now.Exposed, now.Introduce = "", true, now.Introduce || len(frames) > 1
		r.outbox.put(tx, now)
		return nil
	})
}

// frames is a request, led by a redeem if the peer may not know us. Only the oldest
// unfinished message needs one, since the rest arrive after it.
func (r *round) frames(out Outgoing, first bool) ([]mail.Frame, error) {
	request := mail.NewRequest(out.Method, mail.Params{Message: out.Message, Card: r.settings.Card})
	stranger := first && out.Message.Metadata.ReplyTo == "" && r.account.Now().Sub(r.peer.Welcomed) > welcomeLife
	gid := out.GID
	if gid == "" && (out.Introduce || stranger) {
		gid = contacts.CardGrant(r.peer)
	}
	if gid == "" || out.Method != mail.MethodSend || out.Status == Held {
		return []mail.Frame{request}, nil
	}
	id := out.Message.MessageID + redeemMark + ShortID(gid)[:8]
	proof, err := mail.NewMessage(out.To(), id, out.Message.ContextID, mail.MethodRedeem+" "+gid).Signed(r.account.Key, r.account.Now())
	return []mail.Frame{mail.NewRequest(mail.MethodRedeem, mail.Params{
		Message: proof, Card: r.settings.Card, GID: gid, Name: r.settings.Profile.DisplayName,
		URL: r.settings.DoorURL, Relay: r.settings.Mailbox().Address(), EncPub: r.box.EncPub(),
	}), request}, err
}
