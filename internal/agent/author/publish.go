package author

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

// maxRaces is how often a publish tries again after another has got in first.
const maxRaces = 10

// A History remembers what an author has signed. A *home.Identity is one.
type History interface {
	// NextSiteTS reserves a ts above every earlier one, and above verified.
	NextSiteTS(now time.Time, verified ...float64) (int64, error)
	// LastSite returns the envelope last given to SaveSite, or nil.
	LastSite() (*site.Verified, error)
	SaveSite(envelope []byte) error
}

// NoHistory is the [History] of a key that has no home, as in CI.
type NoHistory struct{}

// NextSiteTS goes by the clock and verified alone.
func (NoHistory) NextSiteTS(now time.Time, verified ...float64) (int64, error) {
	return signed.NextTS(now, verified...), nil
}

// LastSite has none.
func (NoHistory) LastSite() (*site.Verified, error) { return nil, nil }

// SaveSite keeps nothing.
func (NoHistory) SaveSite([]byte) error { return nil }

// A Publisher sends one author's sites to one relay.
type Publisher struct {
	Key     did.Key
	Relay   *client.Relay
	History History
	Now     func() time.Time
	// Force sends a site even if the relay has the same one.
	Force bool
	// Progress may be nil.
	Progress client.Progress
}

// Destination asks the relay for its public address and its limits.
func (p *Publisher) Destination(ctx context.Context) (Destination, error) {
	info, err := p.Relay.Info(ctx)
	if err != nil {
		return Destination{}, err
	}
	public, _ := mail.Origin(info.PublicURL) // What is no URL is no address.
	usual, most := site.DefaultLimits, site.MaxLimits
	return Destination{Key: p.Key, Gateway: cmp.Or(public, p.Relay.URL), Limits: site.Limits{
		Bytes:     limit(info.Limits.SiteBytes, usual.Bytes, most.Bytes),
		Files:     limit(info.Limits.SiteFiles, usual.Files, most.Files),
		PathBytes: limit(info.Limits.PathBytes, usual.PathBytes, most.PathBytes),
	}}, nil
}

func limit[N int | int64](stated, usual, most N) N {
	if stated <= 0 {
		return usual
	}
	return min(stated, most)
}

// An Outcome is the envelope that the relay has after a publish.
type Outcome struct {
	TS float64
	// Unchanged says that the relay had this site already, so nothing was sent.
	Unchanged bool
}

// Publish signs and sends content. The zero content withdraws the site.
func (p *Publisher) Publish(ctx context.Context, content site.Content) (Outcome, error) {
	last, _ := p.History.LastSite() // A damaged copy is about to be replaced.
	for race := 1; ; race++ {
		held, heldErr := p.held(ctx, last)
		var earlier []float64
		if held != nil {
			// A relay that has gone back must be brought past what others have seen.
			current := last == nil || held.Version().Compare(last.Version()) >= 0
			if current && !p.Force && holds(held, content) {
				return Outcome{TS: held.Version().TS, Unchanged: true}, p.remember(held.Bytes(), held != last)
			}
			earlier = append(earlier, held.Version().TS)
		}
		ts, err := p.History.NextSiteTS(p.Now(), earlier...)
		if err != nil {
			return Outcome{}, err
		}
		envelope, err := site.Sign(p.Key, ts, content)
		if err != nil {
			return Outcome{}, err
		}
		_, err = p.Relay.PostSite(ctx, envelope, p.Progress)
		switch {
		case err == nil:
			return Outcome{TS: float64(ts)}, p.remember(envelope, true)
		case client.Code(err) != api.Rollback || race == maxRaces:
			return Outcome{}, err
		case heldErr != nil && race > 1:
			// Outbidding the relay's bare word could push ts to its ceiling for good.
			return Outcome{}, fmt.Errorf("%w\nIt shows no newer site signed by you, so check this machine's clock, or ask its operator: %w", err, heldErr)
		}
	}
}

// held returns the relay's envelope, verified as the author's own.
func (p *Publisher) held(ctx context.Context, last *site.Verified) (*site.Verified, error) {
	if last != nil && p.Relay.HasSite(ctx, last) {
		return last, nil
	}
	return p.Relay.Site(ctx, p.Key.DID())
}

func (p *Publisher) remember(envelope []byte, changed bool) error {
	if !changed {
		return nil
	}
	if err := p.History.SaveSite(envelope); err != nil {
		return errors.Join(errors.New("the relay has the site, but no copy could be kept here for `relayd move`; fix this and publish again"), err)
	}
	return nil
}

// holds reports whether v is an envelope of content.
func holds(v *site.Verified, content site.Content) bool {
	return v.Single() == content.Single &&
		maps.EqualFunc(v.Files(), content.Files, func(f site.File, body []byte) bool { return bytes.Equal(f.Body, body) })
}
