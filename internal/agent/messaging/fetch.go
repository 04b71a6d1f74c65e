package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	// maxBatches bounds the batches that one fetch takes from a relay.
	maxBatches = 50
	// A former relay, which may be gone for good, gets formerTimeout to answer
	// and is then left alone for formerPause.
	formerTimeout = 3 * time.Second
	formerPause   = time.Minute
)

// Fetch takes in the mail that waits at the identity's relays.
func (s *Service) Fetch(ctx context.Context) error {
	settings, err := s.Account.MailSettings()
	if err != nil {
		return err
	}
	for range maxBatches {
		if n, err := s.fetchBatch(ctx, settings, 0); err != nil {
			return err
		} else if n == 0 {
			break
		}
	}
	return nil
}

// fetchBatch takes one batch from the mailbox, and returns its size.
func (s *Service) fetchBatch(ctx context.Context, settings home.Settings, wait time.Duration) (int, error) {
	relay := s.Account.Client(settings).Relay(settings.Mailbox().URL)
	batch, err := relay.Listen(ctx, s.Account.Key, wait)
	if client.Code(err) == api.NoMailbox {
		// The relay has lost the card, or never got it.
		if err = s.Account.KeepCard(ctx, true); err == nil {
			batch, err = relay.Listen(ctx, s.Account.Key, wait)
		}
	}
	// What a sender left at a former relay is older than what it has left here.
	// Looking there only now catches whatever preceded this batch.
	for _, former := range settings.Former {
		s.fetchFromFormer(ctx, settings, former.URL)
	}
	if err != nil {
		return 0, err
	}
	return len(batch), s.storeBatch(ctx, relay, batch)
}

func (s *Service) fetchFromFormer(ctx context.Context, settings home.Settings, url string) {
	if failed, ok := s.failedAt.Load(url); ok && time.Since(failed.(time.Time)) < formerPause {
		return
	}
	relay := s.Account.Client(settings).Relay(url)
	for range maxBatches {
		batch, err := s.listenBriefly(ctx, relay)
		if err = cmp.Or(err, s.storeBatch(ctx, relay, batch)); err != nil {
			s.failedAt.Store(url, time.Now())
		}
		if err != nil || len(batch) == 0 {
			return
		}
	}
}

// listenBriefly gives up soon on a relay that does not answer at all, and
// leaves time for a large batch once it has.
func (s *Service) listenBriefly(ctx context.Context, relay *client.Relay) ([]client.Delivery, error) {
	ctx, cancel := client.WithPatience(ctx, formerTimeout)
	defer cancel()
	return relay.Listen(ctx, s.Account.Key, 0)
}

// storeBatch stores a batch and then acknowledges all of it, so that an item that
// cannot be read does not stay in the way. Its sender gets no receipt, and repeats it.
func (s *Service) storeBatch(ctx context.Context, relay *client.Relay, batch []client.Delivery) error {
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
		if verified, err := mail.ParseItem(raw); err == nil && verified.Item().To == s.Account.DID() {
			items, senders = append(items, verified.Item()), append(senders, verified.Item().From)
		}
	}
	if len(refs) == 0 {
		return fmt.Errorf("%s hands over things that are not mail; tell its operator, or `relayd move` elsewhere", relay.URL)
	}
	err := s.Account.Update(func(tx *home.Tx) error {
		answered := map[did.DID]bool{}
		for _, item := range items {
			frame, refusal := s.open(tx, item)
			switch {
			case frame.Method != "":
				if err := s.receiveRelayed(tx, item.From, frame, refusal); err != nil {
					return err
				}
			case refusal == nil:
				if _, reply := s.Outbox.ApplyResponse(tx, item.From, frame, false); reply != nil {
					s.Inbox.ReceiveReply(tx, *reply)
				}
				answered[item.From] = true
			}
		}
		// A peer that answers has fetched its mail, so a mailbox that was full has room again.
		for peer := range answered {
			outbox.RetryUnsent(tx, peer)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.changes.Announce(senders...)
	return relay.Ack(ctx, s.Account.Key, refs)
}

// open unseals an item. The key that it names is only a hint, which either opens
// the signed box or does not.
func (s *Service) open(tx *home.Tx, item mail.Item) (mail.Frame, *mail.RPCError) {
	plaintext, err := s.box.Open(item.FromEnc, item.Blob)
	if errors.Is(err, mail.ErrBox) {
		plaintext, err = s.box.Open(home.GetPeer(tx, item.From).Route.EncPub, item.Blob)
	}
	if err != nil {
		return mail.Frame{}, mail.CodeParse.Err()
	}
	return mail.ParseFrame(plaintext)
}

// receiveRelayed decides on a request from a mailbox, and queues its answer.
func (s *Service) receiveRelayed(tx *home.Tx, from did.DID, frame mail.Frame, refusal *mail.RPCError) error {
	var req inbox.Request
	if refusal == nil {
		req, refusal = s.Inbox.Verify(frame)
	}
	if refusal == nil && req.Message.Metadata.From != from {
		req, refusal = inbox.Request{}, mail.Errorf(mail.CodeSignature, "the message is not from whoever sealed it")
	}
	result := inbox.Outcome{Refusal: refusal}
	if refusal == nil {
		if frame.Method == mail.MethodRedeem {
			req.Route = contacts.NewRoute(frame.Params.URL, frame.Params.Relay, frame.Params.EncPub)
		}
		result = s.Inbox.Receive(tx, req)
	}
	return s.queueAnswer(tx, from, frame.ID, req, result)
}

// queueAnswer stores the response to a relayed request.
func (s *Service) queueAnswer(tx *home.Tx, to did.DID, frameID jsontext.Value, req inbox.Request, o inbox.Outcome) error {
	peer := home.GetPeer(tx, to)
	if o.Silent() || peer.Standing == consent.Blocked {
		return nil
	}
	frame, err := s.Inbox.Response(req.Message, o)
	if err != nil {
		return err
	}
	frame.ID = frameID
	answer := outbox.Answer{To: to, Route: req.Route}
	if req.Card != nil {
		answer.Route = contacts.RouteOf(req.Card.Card())
	}
	// The same answer gets the same ID, so a mailbox keeps one of them.
	answer.ID = outbox.ShortID(fmt.Sprintf("%s %s %s %v", frameID, o.Disposition, o.Text, o.Refusal))
	if answer.Frame, err = frame.Marshal(); err != nil {
		return err
	}
	s.Outbox.QueueAnswer(tx, answer, peer.Standing == consent.Contact || (o.Disposition != "" && !o.Repeat && req.GID == ""))
	return nil
}
