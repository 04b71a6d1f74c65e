package messaging

import (
	"cmp"
	"context"
	"time"

	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/mail"
)

// sendTimeout leaves time for a door to fail and a relay to be tried.
const sendTimeout = time.Minute

// Send puts a message in the outbox and tries to send it. With an error it is
// not in the outbox; otherwise its status says how far it got.
func (s *Service) Send(ctx context.Context, d compose.Draft) (Sent, error) {
	if err := d.Check(); err != nil {
		return Sent{}, err
	}
	return s.request(ctx, mail.MethodSend, d)
}

func (s *Service) request(ctx context.Context, method string, d compose.Draft) (Sent, error) {
	queued, err := s.composer.Queue(ctx, method, d)
	if err != nil {
		return Sent{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	// From here on the message is safe, and a failure only leaves it unsent.
	flushErr := s.Sender.FlushPeer(ctx, queued.To, queued.TypedURLs...)
	sent, err := s.sent(queued.Seq)
	if err != nil {
		sent = Sent{Sent: queued.Sent}
	}
	if err = cmp.Or(flushErr, err); err != nil && sent.Status == outbox.Unsent {
		sent.Reason = err.Error()
	}
	return sent, nil
}
