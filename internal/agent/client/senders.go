package client

import (
	"context"
	"errors"

	"relayd/internal/wire/api"
)

// ErrNoSenderLists means that a relay is too old to keep sender lists.
var ErrNoSenderLists = errors.New("the relay keeps no sender lists")

// PostSenders replaces a mailbox's lists with a document from mail.SignSenders.
func (r *Relay) PostSenders(ctx context.Context, document []byte) error {
	_, err := decode[api.SendersStored](ctx, r, call{url: r.URL + "/senders", body: document})
	// On a name that it shares with a site, an old relay takes the path for a page.
	if code := Code(err); code == api.NotFound || code == api.BadMethod {
		return ErrNoSenderLists
	}
	return err
}
