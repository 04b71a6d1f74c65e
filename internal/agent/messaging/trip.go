package messaging

import (
	"context"
	"errors"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/mail"
)

// welcomeLife is how long a sign that a peer takes our mail is believed.
const welcomeLife = 20 * 24 * time.Hour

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
