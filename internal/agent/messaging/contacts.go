package messaging

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

func (c *Channel) peer(id did.DID) (home.Peer, error) {
	return home.Read(c.Identity, func(tx *home.Tx) home.Peer { return home.GetPeer(tx, id) })
}

// A Decision is the owner's word on a DID, once it is in force.
type Decision struct {
	Contact
	// Messages counts the held messages that it delivered or dropped.
	Messages int `json:"messages"`
}

func (c *Channel) decide(whom string, change func(*home.Tx, home.Peer) (messages int, err error)) (d Decision, err error) {
	if _, err := c.MailSettings(); err != nil {
		return d, err
	}
	id, err := c.Resolve(whom)
	if err != nil {
		return d, err
	}
	err = c.Update(func(tx *home.Tx) (err error) {
		d.Messages, err = change(tx, home.GetPeer(tx, id))
		d.Contact = c.contactOf(home.GetPeer(tx, id))
		return err
	})
	c.stir(id)
	return d, err
}

// Approve makes a contact of a DID, and delivers what is held from it.
func (c *Channel) Approve(whom, nickname string) (Decision, error) {
	return c.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) { return c.approve(tx, peer.DID, nickname) })
}

func (c *Channel) approve(tx *home.Tx, id did.DID, nickname string) (messages int, err error) {
	peer := home.GetPeer(tx, id)
	if nickname != "" {
		if err := setNickname(tx, &peer, nickname); err != nil {
			return 0, err
		}
	}
	if peer.Standing != consent.Contact {
		peer.Standing, peer.Since, peer.Recent = consent.Contact, c.Now().UTC(), nil
	}
	home.PutPeer(tx, peer)
	held := dropHeld(tx, id)
	for _, m := range held {
		deliver(tx, m)
	}
	return len(held), c.announce(tx, held, mail.Delivered)
}

// Reject drops what is held from a DID, tells it so, and makes it a stranger.
func (c *Channel) Reject(whom string) (Decision, error) {
	return c.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		if peer.Standing == consent.Unknown || peer.Standing == consent.Blocked {
			return 0, fmt.Errorf("%s is neither pending nor a contact; see `relayd contact pending`", peer.DID)
		}
		held := c.dismiss(tx, peer, consent.Unknown)
		return len(held), c.announce(tx, held, mail.Rejected)
	})
}

// Block drops what is held from a DID and all that it sends later, with no answer.
// What has not yet gone to it is given up.
func (c *Channel) Block(whom string) (Decision, error) {
	return c.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		for key := range home.Answers.Scan(tx, home.PeerKey(peer.DID, "")) {
			home.Answers.Delete(tx, key)
		}
		for _, attempt := range home.Schedule.Scan(tx, home.PeerKey(peer.DID, "")) {
			out, _ := home.Outbox.Get(tx, home.SeqKey(attempt.Seq))
			out.Status, out.Trouble = home.Expired, "you blocked the recipient"
			c.putOutgoing(tx, out)
		}
		return len(c.dismiss(tx, peer, consent.Blocked)), nil
	})
}

// Unblock makes a stranger of a blocked DID.
func (c *Channel) Unblock(whom string) (Decision, error) {
	return c.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		if peer.Standing != consent.Blocked {
			return 0, fmt.Errorf("%s is not blocked; see `relayd contact list`", peer.DID)
		}
		return len(c.dismiss(tx, peer, consent.Unknown)), nil
	})
}

// Rename gives a known DID a nickname, or with an empty one takes it away.
func (c *Channel) Rename(whom, nickname string) (Decision, error) {
	return c.decide(whom, func(tx *home.Tx, peer home.Peer) (int, error) {
		if peer.Standing == consent.Unknown {
			return 0, errors.New("that DID is not known here; write to it, or add it with `relayd contact approve DID --nickname NAME`")
		}
		err := setNickname(tx, &peer, nickname)
		home.PutPeer(tx, peer)
		return 0, err
	})
}

// dismiss keeps the peer's record, so that its count of messages today stands.
func (c *Channel) dismiss(tx *home.Tx, peer home.Peer, standing consent.Standing) (held []mail.Message) {
	returnUse(tx, &peer)
	peer.Standing, peer.Since = standing, c.Now().UTC()
	if standing == consent.Unknown {
		peer.Nickname = ""
	}
	home.PutPeer(tx, peer)
	held = dropHeld(tx, peer.DID)
	for _, m := range held {
		sight(tx, m, mail.Rejected)
	}
	return held
}

func returnUse(tx *home.Tx, peer *home.Peer) {
	if grant, found := home.Grants.Get(tx, peer.GID); found {
		grant.UsedBy = slices.DeleteFunc(grant.UsedBy, func(id did.DID) bool { return id == peer.DID })
		home.Grants.Put(tx, grant.GID, grant)
	}
	peer.GID = ""
}

// dropHeld removes what is held from a DID, and returns it in order.
func dropHeld(tx *home.Tx, from did.DID) (held []mail.Message) {
	for key, m := range home.Held.Scan(tx, home.PeerKey(from, "")) {
		home.Held.Delete(tx, key)
		held = append(held, m)
	}
	return held
}

// announce queues the second receipt of messages that were held.
func (c *Channel) announce(tx *home.Tx, held []mail.Message, fate mail.Disposition) error {
	for _, m := range held {
		sight(tx, m, fate)
		id, err := jsontext.AppendQuote(nil, m.MessageID)
		if err == nil {
			err = c.queueAnswer(tx, m.Metadata.From, id, request{message: m}, outcome{fate: fate})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
