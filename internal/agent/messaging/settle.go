package messaging

import (
	"strings"
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// redeemMark follows a message's ID in the ID of the redeem that leads it.
const redeemMark = ".redeem."

func findOutgoing(tx *home.Tx, to did.DID, messageID string) (home.Outgoing, bool) {
	seq, _ := home.OutboxIDs.Get(tx, home.PeerKey(to, messageID))
	return home.Outbox.Get(tx, home.SeqKey(seq))
}

// settle applies a response to the request that it answers, and reports whether
// it was the peer's word on that request.
func (c *Channel) settle(tx *home.Tx, from did.DID, response mail.Frame, atDoor bool) bool {
	id, _, isRedeem := strings.Cut(response.TextID(), redeemMark)
	out, found := findOutgoing(tx, from, id)
	refusal := response.Error
	switch {
	case !found:
		return false
	case isRedeem:
		// A door that knows no redeem needs none.
		if refusal != nil && refusal.Code != mail.CodeMethod && refusal.Code != mail.CodeStale {
			out.GrantCode = refusal.Code
			home.Outbox.Put(tx, home.SeqKey(out.Seq), out)
		}
		return true
	case refusal != nil:
		return c.settleReceipt(tx, out, refusal.Data) || c.settleRefusal(tx, out, refusal.Code)
	}
	verified, invalid := response.Result.Verify(c.DID())
	if invalid != nil || response.Result.Metadata.From != from {
		return false
	}
	// The context is ours, is used once, and is signed, so it ties the result to the request.
	result := signedPart(verified)
	if asked := out.Message.ContextID; asked != nil && (result.ContextID == nil || *result.ContextID != *asked) {
		return false
	}
	if out.Method == mail.MethodTrust {
		return c.settleQuery(tx, out, result.Text())
	}
	if receipt := response.Result.Metadata.Receipt; receipt == nil && atDoor {
		c.advance(tx, out, home.Delivered)
	} else if !c.settleReceipt(tx, out, receipt) {
		return false
	}
	if result.Text() != "" {
		result.Metadata.ReplyTo = id
		c.receive(tx, request{method: mail.MethodSend, message: result})
	}
	return true
}

func (c *Channel) settleReceipt(tx *home.Tx, out home.Outgoing, raw []byte) bool {
	receipt, err := mail.VerifyReceipt(raw, out.Message)
	if err != nil || receipt.Receipt().Status == mail.Connected {
		return false
	}
	// A receipt outranks a refusal of an earlier copy, and our own giving up. It
	// never replaces a final receipt.
	status := home.Status(receipt.Receipt().Status)
	decided := out.Status == home.Delivered || (out.Status == home.Rejected && out.Code == 0)
	if !decided && (status != home.OnHold || out.Status != home.Expired) {
		out.Receipt = receipt.Bytes()
		c.advance(tx, out, status)
	}
	return true
}

func (c *Channel) settleRefusal(tx *home.Tx, out home.Outgoing, code mail.Code) bool {
	if out.Status.Final() || out.Status == home.OnHold {
		// A reminder that is refused changes nothing, and waits its turn again.
		c.putOutgoing(tx, out)
		return true
	}
	if code == mail.CodeIntroduction && !out.Introduce && cardGrant(home.GetPeer(tx, out.To())) != "" {
		out.Introduce, out.Status = true, home.Unsent
		c.putOutgoing(tx, out)
		return false
	}
	out.Code = code
	c.advance(tx, out, home.Rejected)
	return true
}

func (c *Channel) settleQuery(tx *home.Tx, out home.Outgoing, text string) bool {
	subject := strings.TrimPrefix(out.Message.Text(), mail.MethodTrust)
	if text != trustedWord+subject && text != unknownWord+subject {
		return false
	}
	out.Status, out.Result = home.Delivered, text
	c.putOutgoing(tx, out)
	return true
}

// advance records the recipient's word, and what it shows of our welcome there.
func (c *Channel) advance(tx *home.Tx, out home.Outgoing, status home.Status) {
	out.Status, out.Trouble, out.Exposed = status, "", true
	if status != home.Rejected {
		out.Code, out.GrantCode = 0, 0
	}
	c.putOutgoing(tx, out)
	if out.Method == mail.MethodSend {
		peer := home.GetPeer(tx, out.To())
		if peer.Welcomed = (time.Time{}); status == home.Delivered {
			peer.Welcomed = c.Now().UTC()
		}
		home.PutPeer(tx, peer)
	}
}
