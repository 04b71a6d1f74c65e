// Package messaging is an identity's signed mail. [Channel.Send] writes,
// [Channel.Sync] fetches and retries, and [Channel.Run] keeps doing that.
//
// Several processes may work on one identity at once, and any may be killed.
// Three rules keep each message to one delivery, in its sender's order:
//
//   - A message is in the outbox before it is sent, and is sent again until a
//     receipt comes. It is sent only after every earlier one to that recipient
//     has been taken.
//   - One transaction stores a request, its sighting and its receipt. Only then
//     is the relay told to drop it.
//   - A request that has a sighting gets its receipt again, and nothing else.
package messaging

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"relayd/internal/agent/account"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	// maxSenders is how many recipients are written to at once.
	maxSenders = 16
	// syncBudget is how long a command spends on mail that it was not asked to send.
	syncBudget = 20 * time.Second
)

// A Channel sends and receives for one account. It is safe for concurrent use.
type Channel struct {
	*account.Account
	// Unanswered, if set before use, is told when a receipt first fails to reach
	// someone who was let in. It is called concurrently.
	Unanswered func(to did.DID, cause error)

	box     mail.BoxKey
	senders chan struct{}
	// busy has the DIDs that a flush is writing to.
	busy sync.Map
	// resting has, by URL, when a former relay last failed.
	resting sync.Map
	// changed rings when this process has stored mail.
	changed bell
	// stirred has the DIDs that such mail concerned.
	stirred peerSet
}

// New returns the channel of an account.
func New(a *account.Account) *Channel {
	return &Channel{Account: a, box: mail.NewBoxKey(a.Key), senders: make(chan struct{}, maxSenders)}
}

// Sync fetches waiting mail, then sends receipts, unsent mail and the repeats that
// are due. A message that cannot be sent is no error: the outbox says why.
func (c *Channel) Sync(ctx context.Context) error {
	fetchErr := c.Fetch(ctx)
	if errors.Is(fetchErr, account.ErrPublishOnly) {
		return fetchErr
	}
	return cmp.Or(fetchErr, c.Flush(ctx))
}

// Flush is the sending half of [Channel.Sync].
func (c *Channel) Flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncBudget)
	defer cancel()
	return c.flush(ctx, true)
}

// Hurry makes every message that lacks a final receipt due to be sent again.
func (c *Channel) Hurry() error {
	return c.Update(func(tx *home.Tx) error {
		hurry(tx, "", home.Unsent, home.Queued, home.OnHold)
		return nil
	})
}
