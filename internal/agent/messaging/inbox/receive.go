package inbox

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// Receive decides on a request, and stores whatever follows from it.
func (in *Inbox) Receive(tx *home.Tx, req Request) Outcome {
	m, now := req.Message, in.account.Now()
	peer := home.GetPeer(tx, m.Metadata.From)
	if peer.Standing == consent.Blocked {
		return Outcome{}
	}
	if before, found := seen.Get(tx, home.PeerKey(peer.DID, m.MessageID)); found {
		// A redeem is signed anew each time that it is sent.
		if before.Digest != m.Digest() && (before.Disposition != mail.Connected || req.Method != mail.MethodRedeem) {
			return refused(mail.CodeStale)
		}
		in.keepReturnAddress(tx, peer, req)
		return Outcome{Disposition: before.Disposition, Repeat: true}
	}
	oldest, newest := now.Add(-mail.MaxAge), now.Add(mail.MaxAhead)
	if req.AtDoor {
		oldest, newest = now.Add(-mail.DoorSkew), now.Add(mail.DoorSkew)
	}
	if at := m.Time(); at.Before(oldest) || at.After(newest) || !at.After(progress.Get(tx).Forgotten) {
		return refused(mail.CodeStale)
	}
	policy := home.Self.Get(tx).Policy
	switch req.Method {
	case mail.MethodRedeem:
		return in.redeem(tx, policy, peer, req)
	case mail.MethodTrust:
		return in.trustStatus(tx, policy, peer, req)
	}
	return in.take(tx, policy, peer, req)
}

// keepReturnAddress stores the route and card of a sender who has a standing.
func (in *Inbox) keepReturnAddress(tx *home.Tx, peer home.Peer, req Request) {
	if peer.Standing == consent.Unknown {
		return
	}
	peer.Route = cmp.Or(peer.Route, req.Route)
	home.PutPeer(tx, peer)
	if req.Card != nil {
		in.contacts.LearnCard(tx, req.Card)
	}
}

func (in *Inbox) sender(tx *home.Tx, policy consent.Policy, peer *home.Peer) consent.Sender {
	peer.Recent = slices.DeleteFunc(peer.Recent, func(at time.Time) bool { return in.account.Now().Sub(at) >= 24*time.Hour })
	from := consent.Sender{Standing: peer.Standing, Granted: peer.GID != "", Today: len(peer.Recent)}
	if standing, room := policy.Stranger(); peer.Standing != consent.Contact && peer.Standing != standing {
		from.Crowded = contacts.Count(tx, standing) >= room
	}
	return from
}

// letIn gives a stranger the standing that the policy grants.
func (in *Inbox) letIn(tx *home.Tx, policy consent.Policy, peer *home.Peer) {
	standing, _ := policy.Stranger()
	// A stranger with held mail stays pending even after the policy changes to "gate",
	// since `contact pending` is the only place that shows that mail.
	if peer.Standing == consent.Contact || held.Count(tx, home.PeerKey(peer.DID, "")) > 0 {
		return
	}
	if peer.Standing != standing || standing == consent.Connected {
		peer.Standing, peer.Since = standing, in.account.Now().UTC()
	}
}

func (in *Inbox) take(tx *home.Tx, policy consent.Policy, peer home.Peer, req Request) Outcome {
	m := req.Message
	if m.Text() == "" || mail.Reserved(m.Text()) {
		return Outcome{Refusal: mail.Errorf(mail.CodeParams, "the text is empty, or is one that the protocol reserves")}
	}
	verdict := policy.Message(in.sender(tx, policy, &peer))
	if verdict.Action == consent.Refuse {
		return refused(verdict.Code)
	}
	if peer.Standing != consent.Contact {
		in.letIn(tx, policy, &peer)
		peer.Recent = append(peer.Recent, in.account.Now().UTC())
	}
	peer.Welcomed = in.account.Now().UTC()
	in.keepReturnAddress(tx, peer, req)
	result := Outcome{Disposition: mail.Held}
	if verdict.Action == consent.Hold {
		held.Put(tx, home.PeerKey(peer.DID, home.SeqKey(held.Next(tx))), m)
	} else {
		result = Outcome{Disposition: mail.Delivered, Seq: deliver(tx, m)}
	}
	markSeen(tx, m, result.Disposition)
	return result
}

func (in *Inbox) redeem(tx *home.Tx, policy consent.Policy, peer home.Peer, req Request) Outcome {
	if req.Message.Text() != mail.MethodRedeem+" "+req.GID {
		return Outcome{Refusal: mail.Errorf(mail.CodeParams, `the signed text must be "contact/redeem <gid>"`)}
	}
	valid := in.contacts.MayRedeem(tx, peer.DID, req.GID)
	from := in.sender(tx, policy, &peer)
	from.Granted = from.Granted || valid
	if verdict := policy.Redeem(from); verdict.Action == consent.Refuse {
		return refused(verdict.Code)
	}
	if peer.Standing == consent.Unknown {
		markSeen(tx, req.Message, mail.Connected)
	}
	if valid && peer.Standing != consent.Contact && peer.GID == "" {
		contacts.Redeem(tx, &peer, req.GID)
	}
	in.letIn(tx, policy, &peer)
	in.keepReturnAddress(tx, peer, req)
	return Outcome{Disposition: mail.Connected}
}

func (in *Inbox) trustStatus(tx *home.Tx, policy consent.Policy, peer home.Peer, req Request) Outcome {
	text, found := strings.CutPrefix(req.Message.Text(), mail.MethodTrust+" ")
	subject, err := did.Parse(text)
	if !found || err != nil {
		return Outcome{Refusal: mail.Errorf(mail.CodeParams, `the signed text must be "trust/status <did>"`)}
	}
	if verdict := policy.TrustQuery(peer.Standing); verdict.Action == consent.Refuse {
		return refused(verdict.Code)
	}
	in.keepReturnAddress(tx, peer, req)
	if home.GetPeer(tx, subject).Standing == consent.Contact {
		return Outcome{Text: mail.TrustAnswer(text, true)}
	}
	return Outcome{Text: mail.TrustAnswer(text, false)}
}

// ReceiveReply is [Inbox.Receive] for a verified reply that came inside a response.
func (in *Inbox) ReceiveReply(tx *home.Tx, reply mail.Message) {
	in.Receive(tx, Request{Method: mail.MethodSend, Message: reply})
}
