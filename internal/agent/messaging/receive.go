package messaging

import (
	"cmp"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// The results of a trust query are these, a space, and the DID asked about.
const (
	trustedWord = "trusted"
	unknownWord = "unknown"
)

// reservedText matches what the protocol signs for other purposes. A signature
// does not cover the method, so these could otherwise be replayed as messages.
var reservedText = regexp.MustCompile(`^((contact/redeem|trust/status) |(trusted|unknown) did:key:)\S+$`)

// A request is one whose signatures are good.
type request struct {
	method  string
	message mail.Message
	gid     string
	// card is the sender's own, or nil.
	card *card.Verified
	// route is from a relayed redeem, whose params the item's signature covers.
	route home.Route
	// atDoor narrows the time that it may bear.
	atDoor bool
}

// An outcome is what became of a request. With no refusal, fate or text, it
// gets no answer.
type outcome struct {
	refusal *mail.RPCError
	fate    mail.Disposition
	text    string
	repeat  bool
	// seq is the message's place in the inbox, if it has just been put there.
	seq uint64
}

func (o outcome) silent() bool { return o.refusal == nil && o.fate == "" && o.text == "" }

func refused(code mail.Code) outcome { return outcome{refusal: code.Err()} }

// verifyRequest checks what can be checked without the records.
func (c *Channel) verifyRequest(frame mail.Frame) (request, *mail.RPCError) {
	verified, refusal := frame.Params.Message.Verify(c.DID())
	if refusal != nil {
		return request{}, refusal
	}
	req := request{method: frame.Method, message: signedPart(verified), gid: frame.Params.GID}
	if v, err := card.Verify(frame.Params.Card); err == nil && v.DID() == req.message.Metadata.From {
		req.card = v
	}
	return req, nil
}

// signedPart drops what no signature covers and no limit bounds.
func signedPart(verified mail.VerifiedMessage) mail.Message {
	m := verified.Message()
	kept := mail.NewMessage(m.Metadata.To, m.MessageID, m.ContextID, m.Text())
	kept.Metadata = m.Metadata
	kept.Metadata.Receipt = nil
	return kept
}

// receive decides on a request, and stores whatever follows from it.
func (c *Channel) receive(tx *home.Tx, req request) outcome {
	m, now := req.message, c.Now()
	peer := home.GetPeer(tx, m.Metadata.From)
	if peer.Standing == consent.Blocked {
		return outcome{}
	}
	if seen, found := home.Seen.Get(tx, home.PeerKey(peer.DID, m.MessageID)); found {
		// A redeem is signed anew each time that it is sent.
		if seen.Digest != m.Digest() && (seen.Disposition != mail.Connected || req.method != mail.MethodRedeem) {
			return refused(mail.CodeStale)
		}
		remember(tx, peer, req)
		return outcome{fate: seen.Disposition, repeat: true}
	}
	oldest, newest := now.Add(-mail.MaxAge), now.Add(mail.MaxAhead)
	if req.atDoor {
		oldest, newest = now.Add(-mail.DoorSkew), now.Add(mail.DoorSkew)
	}
	if at := m.Time(); at.Before(oldest) || at.After(newest) || !at.After(home.Upkeep.Get(tx).Forgotten) {
		return refused(mail.CodeStale)
	}
	policy := home.Self.Get(tx).Policy
	switch req.method {
	case mail.MethodRedeem:
		return c.redeem(tx, policy, peer, req)
	case mail.MethodTrust:
		return trustStatus(tx, policy, peer, req)
	}
	return c.take(tx, policy, peer, req)
}

// remember keeps the return address of a sender who has a standing.
func remember(tx *home.Tx, peer home.Peer, req request) {
	if peer.Standing == consent.Unknown {
		return
	}
	peer.Route = cmp.Or(peer.Route, req.route)
	home.PutPeer(tx, peer)
	if req.card != nil {
		learnCard(tx, req.card)
	}
}

func (c *Channel) sender(tx *home.Tx, policy consent.Policy, peer *home.Peer) consent.Sender {
	peer.Recent = slices.DeleteFunc(peer.Recent, func(at time.Time) bool { return c.Now().Sub(at) >= 24*time.Hour })
	from := consent.Sender{Standing: peer.Standing, Granted: peer.GID != "", Today: len(peer.Recent)}
	if standing, room := policy.Stranger(); peer.Standing != consent.Contact && peer.Standing != standing {
		from.Crowded = home.Standings.Count(tx, home.StandingKey(standing)) >= room
	}
	return from
}

// letIn gives a stranger the standing that the policy grants.
func (c *Channel) letIn(tx *home.Tx, policy consent.Policy, peer *home.Peer) {
	standing, _ := policy.Stranger()
	// One who has mail on hold stays where the owner will find it.
	if peer.Standing == consent.Contact || home.Held.Count(tx, home.PeerKey(peer.DID, "")) > 0 {
		return
	}
	if peer.Standing != standing || standing == consent.Connected {
		peer.Standing, peer.Since = standing, c.Now().UTC()
	}
}

func (c *Channel) take(tx *home.Tx, policy consent.Policy, peer home.Peer, req request) outcome {
	m := req.message
	if m.Text() == "" || reservedText.MatchString(m.Text()) {
		return outcome{refusal: mail.Errorf(mail.CodeParams, "the text is empty, or is one that the protocol reserves")}
	}
	verdict := policy.Message(c.sender(tx, policy, &peer))
	if verdict.Action == consent.Refuse {
		return refused(verdict.Code)
	}
	if peer.Standing != consent.Contact {
		c.letIn(tx, policy, &peer)
		peer.Recent = append(peer.Recent, c.Now().UTC())
	}
	peer.Welcomed = c.Now().UTC()
	remember(tx, peer, req)
	result := outcome{fate: mail.Held}
	if verdict.Action == consent.Hold {
		home.Held.Put(tx, home.PeerKey(peer.DID, home.SeqKey(home.Held.Next(tx))), m)
	} else {
		result = outcome{fate: mail.Delivered, seq: deliver(tx, m)}
	}
	sight(tx, m, result.fate)
	return result
}

func deliver(tx *home.Tx, m mail.Message) (seq uint64) {
	seq = home.Inbox.Next(tx)
	home.Inbox.Put(tx, home.SeqKey(seq), m)
	return seq
}

func sight(tx *home.Tx, m mail.Message, fate mail.Disposition) {
	home.Seen.Put(tx, home.PeerKey(m.Metadata.From, m.MessageID), home.Sighting{Digest: m.Digest(), Disposition: fate, Signed: m.Time()})
}

func (c *Channel) redeem(tx *home.Tx, policy consent.Policy, peer home.Peer, req request) outcome {
	if req.message.Text() != mail.MethodRedeem+" "+req.gid {
		return outcome{refusal: mail.Errorf(mail.CodeParams, `the signed text must be "contact/redeem <gid>"`)}
	}
	grant, found := home.Grants.Get(tx, req.gid)
	valid := found && !grant.Revoked && c.Now().Before(grant.Expires) && (grant.Left() > 0 || slices.Contains(grant.UsedBy, peer.DID))
	from := c.sender(tx, policy, &peer)
	from.Granted = from.Granted || valid
	if verdict := policy.Redeem(from); verdict.Action == consent.Refuse {
		return refused(verdict.Code)
	}
	if peer.Standing == consent.Unknown {
		sight(tx, req.message, mail.Connected)
	}
	if valid && peer.Standing != consent.Contact && peer.GID == "" {
		peer.GID = grant.GID
		if !slices.Contains(grant.UsedBy, peer.DID) {
			grant.UsedBy = append(grant.UsedBy, peer.DID)
			home.Grants.Put(tx, grant.GID, grant)
		}
	}
	c.letIn(tx, policy, &peer)
	remember(tx, peer, req)
	return outcome{fate: mail.Connected}
}

func trustStatus(tx *home.Tx, policy consent.Policy, peer home.Peer, req request) outcome {
	text, found := strings.CutPrefix(req.message.Text(), mail.MethodTrust+" ")
	subject, err := did.Parse(text)
	if !found || err != nil {
		return outcome{refusal: mail.Errorf(mail.CodeParams, `the signed text must be "trust/status <did>"`)}
	}
	if verdict := policy.TrustQuery(peer.Standing); verdict.Action == consent.Refuse {
		return refused(verdict.Code)
	}
	remember(tx, peer, req)
	if home.GetPeer(tx, subject).Standing == consent.Contact {
		return outcome{text: trustedWord + " " + text}
	}
	return outcome{text: unknownWord + " " + text}
}

// response is the frame, less its ID, that tells the sender of m its outcome.
func (c *Channel) response(m mail.Message, o outcome) (mail.Frame, error) {
	if o.refusal != nil {
		return mail.Frame{Error: o.refusal}, nil
	}
	result, err := c.replyTo(m, o.text)
	if err != nil {
		return mail.Frame{}, err
	}
	result.Role = mail.RoleAgent
	if o.fate != "" {
		result.Metadata.Receipt, err = mail.SignReceipt(c.Key, mail.Receipt{
			To: m.Metadata.From, MessageID: m.MessageID, Digest: m.Digest(), Status: o.fate, TS: c.Now().Unix(),
		})
	}
	return mail.Frame{Result: &result}, err
}

// replyTo signs text as an answer to m.
func (c *Channel) replyTo(m mail.Message, text string) (mail.Message, error) {
	reply := mail.NewMessage(m.Metadata.From, newID(), m.ContextID, text)
	reply.Metadata.ReplyTo = m.MessageID
	return reply.Signed(c.Key, c.Now())
}

func newID() string { return strings.ToLower(rand.Text()) }
