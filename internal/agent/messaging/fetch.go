package messaging

import (
	"context"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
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
		if stored, err := s.fetchBatch(ctx, settings, 0); err != nil || stored.items == 0 {
			return err
		}
	}
	return nil
}

// fetchBatch takes one batch from the mailbox.
func (s *Service) fetchBatch(ctx context.Context, settings home.Settings, wait time.Duration) (batchSummary, error) {
	relay := s.Account.Client(settings).Relay(settings.Mailbox().URL)
	batch, err := relay.Poll(ctx, s.Account.Key, wait)
	if client.Code(err) == api.NoMailbox {
		// The relay has lost the card, or never got it.
		if err = s.Account.RefreshCard(ctx, true); err == nil {
			_ = s.postSenders(ctx, true) // Maintenance tries again within a day.
			batch, err = relay.Poll(ctx, s.Account.Key, wait)
		}
	}
	// A sender's mail at a former relay is older than its mail in this batch. Former
	// relays are read after the batch has come, so that none of that older mail is missed.
	for _, former := range settings.Former {
		s.fetchFromFormer(ctx, settings, former.URL)
	}
	if err == nil && batch.Full != "" {
		err = s.Inbox.RecordFullMailbox(batch.Full)
	}
	if err != nil {
		return batchSummary{}, err
	}
	return s.storeBatch(ctx, relay, batch.Messages)
}

func (s *Service) fetchFromFormer(ctx context.Context, settings home.Settings, url string) {
	if failed, ok := s.failedAt.Load(url); ok && time.Since(failed.(time.Time)) < formerPause {
		return
	}
	relay := s.Account.Client(settings).Relay(url)
	for range maxBatches {
		batch, err := s.listenBriefly(ctx, relay)
		if err == nil {
			_, err = s.storeBatch(ctx, relay, batch)
		}
		if err != nil {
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
	ctx, cancel := client.WithAnswerTimeout(ctx, formerTimeout)
	defer cancel()
	return relay.Listen(ctx, s.Account.Key, 0)
}
