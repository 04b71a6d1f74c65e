package devices

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/card"
	"relayd/internal/wire/device"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// carriedOut is keyed by PeerKey(device, command ID).
var carriedOut = home.NewTable[outcome]("device_commands")

// keepOutcomes allows for a phone that missed a result and is then not used for weeks.
const keepOutcomes = 30 * 24 * time.Hour

// An outcome is what a command that changes something did, kept for its repeats.
type outcome struct {
	Signed time.Time     `json:"signed"`
	Error  *device.Error `json:"error,omitzero"`
	// MessageID is that of the message that it sent.
	MessageID string `json:"message_id,omitempty"`
}

// Obey carries out a command that came in box, if its signer may give it, and
// returns the result to send back.
func (d *Devices) Obey(tx *home.Tx, verified device.VerifiedCommand, box mail.Box) (outbox.OnceAnswer, error) {
	c := verified.Command()
	dev, isLinked := linked.Get(tx, c.DID.String())
	_, repeat := carriedOut.Get(tx, home.PeerKey(c.DID, c.ID))
	var result device.Result
	switch {
	// If a late repeat were told that it was not done, its user would send the message again.
	case d.account.Now().Sub(time.Unix(c.TS, 0)).Abs() > device.MaxAge && (!repeat || !isLinked):
		result.Error = &device.Error{Code: device.Stale, Message: "This was over a day old when the agent got it, so it was not done. If it is new, check the clock of this device."}
	case c.Op == device.Link && (!repeat || !isLinked):
		if fresh, ok := d.link(tx, c); ok {
			dev, isLinked = fresh, true
			d.once(tx, c, func() (string, error) { return "", nil })
		} else {
			result.Error = &device.Error{Code: device.BadLink, Message: "This link has been used, or is over ten minutes old. Run `relayd device link` for a new one."}
		}
	case !isLinked:
		result.Error = &device.Error{Code: device.NotLinked, Message: "This device is not linked. Run `relayd device link` to link it."}
	default:
		result = d.run(tx, c)
	}
	if v, err := card.Verify(c.Card); err == nil && v.DID() == c.DID {
		dev.Route = contacts.RouteOf(v.Card())
	}
	if isLinked && result.Error == nil && c.Op == device.Unlink {
		linked.Delete(tx, c.DID.String())
	} else if isLinked {
		dev.Revision, dev.Notified = revision(tx), false
		linked.Put(tx, c.DID.String(), dev)
	}
	result.To, result.ID, result.TS = c.DID, c.ID, d.account.Now().Unix()
	document, err := device.SignResult(d.account.Key, result)
	answer := outbox.Answer{To: c.DID, ID: mail.NewID(), Frame: document, Route: dev.Route, Box: box}
	return outbox.OnceAnswer{Answer: answer, ToStranger: !isLinked}, err
}

// run carries out the command of a linked device.
func (d *Devices) run(tx *home.Tx, c device.Command) device.Result {
	decide := func(action func(*home.Tx, did.DID) (int, error)) device.Result {
		return d.once(tx, c, func() (string, error) {
			_, err := action(tx, c.Peer)
			return "", err
		})
	}
	switch c.Op {
	case device.Link, device.Unlink:
		return device.Result{}
	case device.Conversations:
		return d.conversations(tx, c.Cursor)
	case device.Pending:
		return d.pending(tx, c.Cursor)
	}
	// Finding a new peer takes the network, so a device deals only with known ones.
	if peer := home.GetPeer(tx, c.Peer); peer.Since.IsZero() && lastMessage(tx, c.Peer) == nil {
		return refusal(errors.New("the agent has no conversation with that DID"))
	}
	switch c.Op {
	case device.Messages:
		return d.messages(tx, c.Peer, c.Cursor)
	case device.Attachment:
		return attachment(tx, c)
	case device.Send:
		return d.once(tx, c, func() (string, error) {
			return d.composer.QueueIn(tx, c.Peer, outbox.Content{Text: c.Text, ContextID: c.ContextID, ReplyTo: c.ReplyTo, Files: c.Files})
		})
	case device.Approve:
		return decide(func(tx *home.Tx, id did.DID) (int, error) { return d.decisions.ApproveIn(tx, id, "") })
	case device.Reject:
		return decide(d.decisions.RejectIn)
	case device.Block:
		return decide(d.decisions.BlockIn)
	}
	return refusal(fmt.Errorf("the agent does not know the command %.40q; upgrade relayd where it runs", c.Op))
}

// once calls change unless the command has been carried out before, and gives the
// first result either way.
func (d *Devices) once(tx *home.Tx, c device.Command, change func() (messageID string, err error)) device.Result {
	key := home.PeerKey(c.DID, c.ID)
	done, repeat := carriedOut.Get(tx, key)
	if !repeat {
		messageID, err := change()
		if done = (outcome{Signed: time.Unix(c.TS, 0).UTC(), MessageID: messageID}); err != nil {
			done.Error = refusal(err).Error
		}
		carriedOut.Put(tx, key, done)
	}
	result := device.Result{Error: done.Error}
	if done.MessageID != "" {
		if m, err := conversation.Find(tx, c.Peer, done.MessageID); err == nil {
			result.Messages = []device.Message{messageOf(m)}
		}
	}
	return result
}

func refusal(err error) device.Result {
	return device.Result{Error: &device.Error{Code: device.Refused, Message: "That was not done: " + strings.ToValidUTF8(err.Error(), "\uFFFD") + "."}}
}
