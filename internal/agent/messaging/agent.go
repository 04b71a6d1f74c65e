package messaging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/door"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/program"
)

// stopTimeout is how long a stopping agent tries to take its door off the card.
const stopTimeout = 3 * time.Second

// An Agent is what [Service.Run] does besides sending and receiving.
type Agent struct {
	// Program, if any, is given each delivered message.
	Program program.Func
	// Door, if any, is served, and DoorURL is put in the card meanwhile.
	Door    net.Listener
	DoorURL string
	// Log never gets a message's text.
	Log *slog.Logger
}

// Run receives, answers and retries until ctx ends. An identity has one agent at
// a time, and every other command works beside it.
func (s *Service) Run(ctx context.Context, agent Agent) error {
	if _, err := s.Account.MailSettings(); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.Account.Dir, "agent.lock"))
	defer lock.Close()
	if got, err := lock.TryLock(); err != nil {
		return err
	} else if !got {
		return fmt.Errorf("an agent is already running for %q; stop that one first", s.Account.Name)
	}
	if err := s.Account.SetDoor(agent.DoorURL); err != nil {
		return err
	}
	var runner *program.Runner
	if agent.Program != nil {
		runner = &program.Runner{Account: s.Account, Outbox: s.Outbox, Changes: s.changes, Program: agent.Program, Log: agent.Log}
	}
	last, err := s.startCursor(runner != nil)
	if err != nil {
		return err
	}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.followInbox(running, last, runner, agent.Log) })
	if agent.Door != nil {
		d := &door.Door{Account: s.Account, Inbox: s.Inbox, Changes: s.changes, Runner: runner, Log: agent.Log}
		group.Go(func() error { return d.Serve(running, agent.Door) })
	}
	// This also mends a relay that has lost the card, or has a new address.
	if err := s.Account.KeepCard(running, true); err != nil && running.Err() == nil {
		agent.Log.Warn("the card is not published", "err", err)
	}
	agent.Log.Info("agent is running", "did", s.Account.DID())
	s.exchange(running, agent.Log)
	err = group.Wait()
	if agent.DoorURL != "" {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		err = errors.Join(err, s.Account.SetDoor(""))
		_ = s.Account.KeepCard(leaving, false) // Senders who find the door shut use the mailbox.
	}
	return err
}

// startCursor returns the number after which a starting agent follows the inbox.
// A program resumes where the last one stopped.
func (s *Service) startCursor(withProgram bool) (last uint64, err error) {
	err = s.Account.Update(func(tx *home.Tx) error {
		if last = inbox.LastSeq(tx); withProgram {
			last = inbox.Handled(tx)
		}
		return nil
	})
	return last, err
}

// followInbox logs each message after last and gives it to the runner, if there is
// one, whichever process has fetched it.
func (s *Service) followInbox(ctx context.Context, last uint64, runner *program.Runner, log *slog.Logger) error {
	var told inbox.Page
	for ctx.Err() == nil {
		changed := s.changes.Next()
		page, err := s.Inbox.Read(last, 1)
		if err != nil {
			return err
		}
		if page.Pending > told.Pending {
			log.Info("strangers are waiting; see `relayd contact pending`", "count", page.Pending)
		}
		if page.Note != told.Note && page.Note != "" {
			log.Warn(page.Note)
		}
		if told = page; len(page.Messages) == 0 {
			changes.Wait(ctx, changes.LookInterval, changed)
			continue
		}
		m := page.Messages[0]
		log.Info("delivered", "from", m.From, "message_id", m.MessageID)
		if last = m.Seq; runner != nil {
			if err := runner.Handle(ctx, m); err != nil {
				return err
			}
		}
	}
	return nil
}
