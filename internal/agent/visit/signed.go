package visit

import (
	"context"
	"fmt"
	"time"

	"relayd/internal/wire/site"
)

// siteTimeout bounds fetching an envelope, and checkTimeout asking after one.
const (
	siteTimeout  = 2 * time.Minute
	checkTimeout = 10 * time.Second
)

// fetchSite returns the verified site at a. It asks the gateway every time, and
// never goes back from an envelope that it holds.
func (t trip) fetchSite(ctx context.Context, a address) (*site.Verified, error) {
	current, held := t.memory.site(a.did)
	if !held || !t.unchanged(ctx, a, current) {
		ctx, cancel := context.WithTimeout(ctx, siteTimeout)
		defer cancel()
		fetched, err := t.client.Relay(a.origin()).Site(ctx, a.did)
		if err != nil {
			return nil, err
		}
		current = t.memory.keepNewer(a.did, fetched)
	}
	if current.Withdrawn() {
		return nil, fmt.Errorf("%s withdrew its site on %s; you can still write to that DID", a.did, current.Version().Time().Format(time.DateOnly))
	}
	return current, nil
}

// unchanged reports whether the gateway says that it still has this envelope.
// Any trouble is left for the full request to explain.
func (t trip) unchanged(ctx context.Context, a address, held *site.Verified) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return t.client.Relay(a.origin()).HasSite(ctx, held)
}
