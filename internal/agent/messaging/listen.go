package messaging

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/api"
)

const (
	// A relay that fails is asked again after a pause that doubles between these.
	firstReconnect, lastReconnect = 250 * time.Millisecond, 30 * time.Second
	// listenInterval paces a relay that answers every poll at once.
	listenInterval   = 50 * time.Millisecond
	maintainInterval = time.Minute
	// After strangerBurst batches that let in new strangers, such batches are taken at
	// most every strangerInterval. More then share a commit, so a flood writes less.
	strangerInterval, strangerBurst = time.Second, 3
)

var discard = slog.New(slog.DiscardHandler)

// exchange listens at the identity's relays and sends what is due, until ctx ends.
// It looks at the records regularly, since other processes change them.
func (s *Service) exchange(ctx context.Context, log *slog.Logger) {
	var wg sync.WaitGroup
	defer wg.Wait()
	var listening sync.Map
	var failures failureLog
	work := outbox.Watcher{Outbox: s.Outbox, Changes: s.changes}
	for {
		changed := s.changes.Next()
		settings, err := s.Account.Settings()
		for _, url := range mailboxes(settings) {
			if _, already := listening.LoadOrStore(url, true); !already && err == nil {
				wg.Go(func() {
					defer listening.Delete(url)
					s.listen(ctx, url, log.With("relay", url))
				})
			}
		}
		wg.Go(func() { s.Sender.FlushOnce(ctx) })
		if found, err := work.Due(time.Now()); err != nil || len(found.Peers) > 0 {
			wg.Go(func() {
				failures.report(log, "mail cannot be sent", cmp.Or(err, s.Sender.FlushDue(ctx, found)))
			})
		}
		if !changes.Wait(ctx, min(changes.LookInterval, time.Until(work.NextScan)), changed) {
			return
		}
	}
}

// mailboxes lists the relays that may hold mail, the current one first.
func mailboxes(settings home.Settings) (urls []string) {
	if url := settings.Mailbox().URL; url != "" {
		urls = append(urls, url)
	}
	for _, former := range settings.Former {
		urls = append(urls, former.URL)
	}
	return urls
}

// listen waits for mail at one relay, for as long as it is one of the identity's.
func (s *Service) listen(ctx context.Context, url string, log *slog.Logger) {
	var failures, maintenance failureLog
	pace := rate.NewLimiter(rate.Every(listenInterval), maxBatches)
	strangers := rate.NewLimiter(rate.Every(strangerInterval), strangerBurst)
	regularly := rate.Sometimes{Interval: maintainInterval}
	// The first poll after a failure does not wait, so that recovery shows at once.
	wait, backoff := time.Duration(0), firstReconnect
	for pace.Wait(ctx) == nil {
		settings, err := s.Account.Settings()
		switch {
		case err != nil:
		case url == settings.Mailbox().URL:
			var stored batchSummary
			if stored, err = s.fetchBatch(ctx, settings, wait); err != nil {
				break
			}
			regularly.Do(func() {
				maintenance.report(log, "maintenance failed", ignoreEnd(ctx, cmp.Or(s.maintain(ctx), s.PostSenders(ctx))))
			})
			if stored.commands {
				_ = s.PostSenders(ctx) // Maintenance tries again, and reports a failure.
			}
			if stored.newStrangers && stored.items < api.MaxListenItems {
				_ = strangers.Wait(ctx) // It fails only when ctx ends.
			}
		case settings.Left(url):
			err = s.waitAtFormer(ctx, settings, url, wait)
		default:
			return
		}
		failures.report(log, "mail cannot be fetched", ignoreEnd(ctx, err))
		if err == nil {
			wait, backoff = api.MaxListenWait, firstReconnect
			continue
		}
		changes.Wait(ctx, backoff, nil)
		wait, backoff = 0, min(2*backoff, lastReconnect)
	}
}

func (s *Service) waitAtFormer(ctx context.Context, settings home.Settings, url string, wait time.Duration) error {
	relay := s.Account.Client(settings).Relay(url)
	batch, err := relay.Listen(ctx, s.Account.Key, wait)
	if err != nil {
		return err
	}
	s.failedAt.Delete(url)
	_, err = s.storeBatch(ctx, relay, batch)
	return err
}

func ignoreEnd(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// A failureLog logs a lasting failure once, and then its end.
type failureLog struct {
	mu   sync.Mutex
	last string
}

func (f *failureLog) report(log *slog.Logger, what string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err == nil && f.last != "":
		log.Info("working again", "after", what)
		f.last = ""
	case err != nil && err.Error() != f.last:
		log.Warn(what, "err", err)
		f.last = err.Error()
	}
}
