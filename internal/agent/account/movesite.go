package account

import (
	"context"
	"fmt"
	"slices"

	"relayd/internal/agent/client"
	"relayd/internal/wire/site"
)

// moveSite gives the new relay the newest envelope that this home or either relay
// has: another machine may have published since. It is copied into the home first,
// so a move that is run again fetches and sends only the blobs that are left.
// unconfirmed says that neither relay had that envelope.
func (a *Account) moveSite(ctx context.Context, from, to string, progress client.Progress) (_ site.Envelope, unconfirmed bool, _ error) {
	web := a.Base.Trusting(from, to)
	newest, localErr := a.CurrentSite()
	read := site.BlobReader(a.ReadSiteBlob)
	unconfirmed = true
	for _, url := range slices.Compact([]string{from, to}) {
		relay := web.Relay(url)
		if held := a.siteAt(ctx, relay, newest); held != nil {
			newest, read = held, site.BlobReader(a.ReadSiteBlob).Or(relay.Blobs(ctx, held))
			unconfirmed = false
		}
	}
	if newest == nil {
		return nil, false, localErr
	}
	if err := a.SaveSite(ctx, newest, progress.Reading(read, newest.Listing().Total())); err != nil {
		return nil, false, fmt.Errorf("copying the site: %w", err)
	}
	info, err := web.Relay(to).Info(ctx)
	if err != nil {
		return nil, false, err
	}
	upload := client.Upload{Relay: web.Relay(to), Limits: client.SiteLimits(info), Progress: progress}
	return newest, unconfirmed, upload.Send(ctx, newest, read)
}

// siteAt returns a relay's envelope if that is known, or newer. It is nil if the
// relay has neither, or does not answer. known may be nil.
func (a *Account) siteAt(ctx context.Context, relay *client.Relay, known site.Envelope) site.Envelope {
	ctx, cancel := client.WithAnswerTimeout(ctx, 2*optionalRelayTimeout)
	defer cancel()
	if known != nil && relay.HasSite(ctx, known) {
		return known
	}
	held, err := relay.Site(ctx, a.DID())
	if err != nil || (known != nil && !held.Head().Supersedes(known.Head())) {
		return nil
	}
	return held
}
