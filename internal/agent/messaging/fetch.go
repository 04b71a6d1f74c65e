package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	// maxRounds bounds the batches that one fetch takes from a relay.
	maxRounds = 50
	// A former relay, which may be gone for good, gets formerPatience to answer
	// and is then left alone for formerRest.
	formerPatience = 3 * time.Second
	formerRest     = time.Minute
)

// Fetch takes in the mail that waits at the identity's relays, and sends the card
// if it has changed.
func (c *Channel) Fetch(ctx context.Context) error {
	s, err := c.MailSettings()
	if err != nil {
		return err
	}
	for range maxRounds {
		if n, err := c.collect(ctx, s, 0); err != nil {
			return err
		} else if n == 0 {
			break
		}
	}
	return c.upkeep(ctx)
}

// collect takes one batch from the mailbox, and returns its size.
func (c *Channel) collect(ctx context.Context, s home.Settings, wait time.Duration) (int, error) {
	relay := c.Client(s).Relay(s.Mailbox().URL)
	batch, err := relay.Listen(ctx, c.Key, wait)
	if client.Code(err) == api.NoMailbox {
		// The relay has lost the card, or never got it.
		if err = c.KeepCard(ctx, true); err == nil {
			batch, err = relay.Listen(ctx, c.Key, wait)
		}
	}
	// What a sender left at a former relay is older than what it has left here.
	// Looking there only now catches whatever preceded this batch.
	for _, former := range s.Former {
		c.drain(ctx, s, former.URL)
	}
	if err != nil {
		return 0, err
	}
	return len(batch), c.takeIn(ctx, relay, batch)
}

func (c *Channel) drain(ctx context.Context, s home.Settings, url string) {
	if failed, ok := c.resting.Load(url); ok && time.Since(failed.(time.Time)) < formerRest {
		return
	}
	relay := c.Client(s).Relay(url)
	for range maxRounds {
		batch, err := c.listenBriefly(ctx, relay)
		if err = cmp.Or(err, c.takeIn(ctx, relay, batch)); err != nil {
			c.resting.Store(url, time.Now())
		}
		if err != nil || len(batch) == 0 {
			return
		}
	}
}

// listenBriefly gives up soon on a relay that does not answer at all, and
// leaves time for a large batch once it has.
func (c *Channel) listenBriefly(ctx context.Context, relay *client.Relay) ([]client.Delivery, error) {
	ctx, cancel := client.WithPatience(ctx, formerPatience)
	defer cancel()
	return relay.Listen(ctx, c.Key, 0)
}

// takeIn stores a batch and then acknowledges all of it, so that an item that
// cannot be read does not stay in the way. Its sender gets no receipt, and repeats it.
func (c *Channel) takeIn(ctx context.Context, relay *client.Relay, batch []client.Delivery) error {
	if len(batch) == 0 {
		return nil
	}
	var refs []api.ItemRef
	var items []mail.Item
	var senders []did.DID
	for _, raw := range batch[:min(len(batch), api.MaxListenItems)] {
		var ref api.ItemRef
		if json.Unmarshal(raw, &ref) == nil && !ref.From.IsZero() {
			refs = append(refs, ref)
		}
		if verified, err := mail.ParseItem(raw); err == nil && verified.Item().To == c.DID() {
			items, senders = append(items, verified.Item()), append(senders, verified.Item().From)
		}
	}
	if len(refs) == 0 {
		return fmt.Errorf("%s hands over things that are not mail; tell its operator, or `relayd move` elsewhere", relay.URL)
	}
	err := c.Update(func(tx *home.Tx) error {
		answered := map[did.DID]bool{}
		for _, item := range items {
			frame, refusal := c.open(tx, item)
			switch {
			case frame.Method != "":
				if err := c.takeRelayed(tx, item.From, frame, refusal); err != nil {
					return err
				}
			case refusal == nil:
				c.settle(tx, item.From, frame, false)
				answered[item.From] = true
			}
		}
		// Whoever answers has made room in its mailbox.
		for peer := range answered {
			hurry(tx, home.PeerKey(peer, ""), home.Unsent)
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.stir(senders...)
	return relay.Ack(ctx, c.Key, refs)
}

// open unseals an item. The key that it names is only a hint, which either opens
// the signed box or does not.
func (c *Channel) open(tx *home.Tx, item mail.Item) (mail.Frame, *mail.RPCError) {
	plaintext, err := c.box.Open(item.FromEnc, item.Blob)
	if errors.Is(err, mail.ErrBox) {
		plaintext, err = c.box.Open(home.GetPeer(tx, item.From).Route.EncPub, item.Blob)
	}
	if err != nil {
		return mail.Frame{}, mail.CodeParse.Err()
	}
	return mail.ParseFrame(plaintext)
}

// takeRelayed decides on a request from a mailbox, and queues its answer.
func (c *Channel) takeRelayed(tx *home.Tx, from did.DID, frame mail.Frame, refusal *mail.RPCError) error {
	var req request
	if refusal == nil {
		req, refusal = c.verifyRequest(frame)
	}
	if refusal == nil && req.message.Metadata.From != from {
		req, refusal = request{}, mail.Errorf(mail.CodeSignature, "the message is not from whoever sealed it")
	}
	result := outcome{refusal: refusal}
	if refusal == nil {
		if frame.Method == mail.MethodRedeem {
			req.route = newRoute(frame.Params.URL, frame.Params.Relay, frame.Params.EncPub)
		}
		result = c.receive(tx, req)
	}
	return c.queueAnswer(tx, from, frame.ID, req, result)
}
