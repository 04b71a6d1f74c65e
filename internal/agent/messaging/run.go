package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
)

const (
	// A relay that fails is asked again after a pause that doubles between these.
	firstReconnect, lastReconnect = 250 * time.Millisecond, 30 * time.Second
	// listenInterval paces a relay that answers every poll at once.
	listenInterval = 50 * time.Millisecond
	upkeepInterval = time.Minute
	// farewell is how long a stopping agent tries to take its door off the card.
	farewell = 3 * time.Second
)

var discard = slog.New(slog.DiscardHandler)

// An Agent is what [Channel.Run] does besides sending and receiving.
type Agent struct {
	// Program, if any, is given each delivered message.
	Program Program
	// Door, if any, is served, and DoorURL is put in the card meanwhile.
	Door    net.Listener
	DoorURL string
	// Log never gets a message's text.
	Log *slog.Logger
}

// Run receives, answers and retries until ctx ends. An identity has one agent at
// a time, and every other command works beside it.
func (c *Channel) Run(ctx context.Context, agent Agent) error {
	if _, err := c.MailSettings(); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(c.Dir, "agent.lock"))
	defer lock.Close()
	if got, err := lock.TryLock(); err != nil {
		return err
	} else if !got {
		return fmt.Errorf("an agent is already running for %q; stop that one first", c.Name)
	}
	if err := c.SetDoor(agent.DoorURL); err != nil {
		return err
	}
	last, err := c.startCursor(agent.Program != nil)
	if err != nil {
		return err
	}
	group, running := errgroup.WithContext(ctx)
	desk := &desk{Channel: c, Agent: agent}
	group.Go(func() error { return desk.work(running, last) })
	if agent.Door != nil {
		group.Go(func() error { return desk.serveDoor(running) })
	}
	// This also mends a relay that has lost the card, or has a new address.
	if err := c.KeepCard(running, true); err != nil && running.Err() == nil {
		agent.Log.Warn("the card is not published", "err", err)
	}
	agent.Log.Info("agent is running", "did", c.DID())
	c.exchange(running, agent.Log)
	err = group.Wait()
	if agent.DoorURL != "" {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
		err = errors.Join(err, c.SetDoor(""))
		_ = c.KeepCard(leaving, false) // Senders who find the door shut use the mailbox.
	}
	return err
}

// exchange listens at the identity's relays and sends what is due, until ctx ends.
// It looks at the records regularly, since other processes change them.
func (c *Channel) exchange(ctx context.Context, log *slog.Logger) {
	var wg sync.WaitGroup
	defer wg.Wait()
	var listening sync.Map
	var trouble complaint
	work := watch{Channel: c}
	for {
		changed := c.changed.next()
		s, err := c.Settings()
		for _, url := range mailboxes(s) {
			if _, already := listening.LoadOrStore(url, true); !already && err == nil {
				wg.Go(func() {
					defer listening.Delete(url)
					c.listen(ctx, url, log.With("relay", url))
				})
			}
		}
		if found, err := work.look(time.Now()); err != nil || len(found.due) > 0 {
			wg.Go(func() { trouble.report(log, "mail cannot be sent", cmp.Or(err, c.flushPeers(ctx, found.due))) })
		}
		if !pause(ctx, min(lookInterval, time.Until(work.whole)), changed) {
			return
		}
	}
}

// mailboxes lists the relays that may hold mail, the current one first.
func mailboxes(s home.Settings) (urls []string) {
	if url := s.Mailbox().URL; url != "" {
		urls = append(urls, url)
	}
	for _, former := range s.Former {
		urls = append(urls, former.URL)
	}
	return urls
}

// listen waits for mail at one relay, for as long as it is one of the identity's.
func (c *Channel) listen(ctx context.Context, url string, log *slog.Logger) {
	var trouble, chores complaint
	pace := rate.NewLimiter(rate.Every(listenInterval), maxRounds)
	upkeep := rate.Sometimes{Interval: upkeepInterval}
	// The first poll after a failure does not wait, so that recovery shows at once.
	wait, backoff := time.Duration(0), firstReconnect
	for pace.Wait(ctx) == nil {
		s, err := c.Settings()
		switch {
		case err != nil:
		case url == s.Mailbox().URL:
			if _, err = c.collect(ctx, s, wait); err == nil {
				upkeep.Do(func() { chores.report(log, "upkeep failed", ignoreEnd(ctx, c.upkeep(ctx))) })
			}
		case s.Left(url):
			err = c.collectFormer(ctx, s, url, wait)
		default:
			return
		}
		trouble.report(log, "mail cannot be fetched", ignoreEnd(ctx, err))
		if err == nil {
			wait, backoff = api.MaxListenWait, firstReconnect
			continue
		}
		pause(ctx, backoff, nil)
		wait, backoff = 0, min(2*backoff, lastReconnect)
	}
}

func (c *Channel) collectFormer(ctx context.Context, s home.Settings, url string, wait time.Duration) error {
	relay := c.Client(s).Relay(url)
	batch, err := relay.Listen(ctx, c.Key, wait)
	if err != nil {
		return err
	}
	c.resting.Delete(url)
	return c.takeIn(ctx, relay, batch)
}

func ignoreEnd(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// A complaint logs a lasting failure once, and then its end.
type complaint struct {
	mu   sync.Mutex
	last string
}

func (c *complaint) report(log *slog.Logger, what string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil && c.last != "":
		log.Info("working again", "after", what)
		c.last = ""
	case err != nil && err.Error() != c.last:
		log.Warn(what, "err", err)
		c.last = err.Error()
	}
}
