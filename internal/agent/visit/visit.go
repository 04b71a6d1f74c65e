// Package visit is the visiting agent: it reads a site, runs the site's page
// tools, and checks the handoff that a tool returns. It holds no key, and sends
// no mail.
//
// Start at [New], then [Visitor.Read], [Visitor.Tools] and [Visitor.Call].
package visit

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"

	"relayd/internal/agent/browser"
	"relayd/internal/agent/client"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// heldSiteBytes bounds the envelopes that are kept between visits.
const heldSiteBytes = 64 << 20

// Options are a Visitor's settings.
type Options struct {
	// Client must trust no origin.
	Client *client.Client
	// Relays gives the relay that a bare DID is looked up on, which may be
	// empty, and the URLs that the address guard lets through. It is asked at
	// each visit, since an identity can be made or moved meanwhile.
	Relays  func() (lookup string, trusted []string, err error)
	Browser browser.Options
}

// A Visitor is safe for concurrent use. Close it to end its Chromium.
type Visitor struct {
	options Options
	browser *browser.Browser
	// sites holds the newest verified envelope of each DID lately visited.
	sites *otter.Cache[did.DID, *site.Verified]
	// landings maps an ordinary URL to where its redirects end.
	landings *otter.Cache[string, address]
}

// New returns a Visitor. Chromium starts when a page's tools are first needed.
func New(options Options) *Visitor {
	return &Visitor{
		options: options,
		browser: browser.New(options.Browser),
		sites: otter.Must(&otter.Options[did.DID, *site.Verified]{
			MaximumWeight: heldSiteBytes,
			Weigher:       func(_ did.DID, v *site.Verified) uint32 { return uint32(len(v.Bytes())) },
		}),
		landings: otter.Must(&otter.Options[string, address]{MaximumSize: 256}),
	}
}

// Close ends Chromium, if it was started, and removes its profile.
func (v *Visitor) Close() error { return v.browser.Close() }

// A trip is one visit, with the relays as they were when it began.
type trip struct {
	*Visitor
	relay  string
	client *client.Client
}

func (v *Visitor) setOut() (trip, error) {
	relay, trusted, err := v.options.Relays()
	return trip{Visitor: v, relay: relay, client: v.options.Client.Trusting(relay).Trusting(trusted...)}, err
}

// A Source says where something came from.
type Source struct {
	URL string `json:"url"`
	// DID is set only for a site whose signature the visitor has checked.
	DID did.DID `json:"did,omitzero"`
}

// A Toolset is a page's tools, in the page's own words.
type Toolset struct {
	Source
	browser.Listing
}

// An Outcome is what a tool returned, and the verdict on its handoff, if any.
type Outcome struct {
	Source
	Result  jsontext.Value `json:"result"`
	Handoff *Handoff       `json:"handoff,omitzero"`
}

// Tools opens a site's page, and lists its tools.
func (v *Visitor) Tools(ctx context.Context, site string) (Toolset, error) {
	t, err := v.setOut()
	if err != nil {
		return Toolset{}, err
	}
	p, err := t.find(ctx, site)
	if err != nil {
		return Toolset{}, err
	}
	listing, err := v.browser.Tools(ctx, t.browserSite(p))
	return Toolset{Source: p.source(), Listing: listing}, err
}

// Call runs one of a page's tools. arguments is a JSON object, or empty.
func (v *Visitor) Call(ctx context.Context, site, name string, arguments jsontext.Value) (Outcome, error) {
	t, err := v.setOut()
	if err != nil {
		return Outcome{}, err
	}
	p, err := t.find(ctx, site)
	if err != nil {
		return Outcome{}, err
	}
	result, err := v.browser.Call(ctx, t.browserSite(p), name, arguments)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Source: p.source()}
	outcome.Result, outcome.Handoff = t.judge(ctx, p, result)
	return outcome, nil
}

// A place is a page that exists.
type place struct {
	address
	// site is the verified envelope, or nil on an ordinary origin.
	site *site.Verified
	// asked is the address that led here.
	asked address
}

func (p place) source() Source { return Source{URL: p.url.String(), DID: p.did} }

// detour is a warning for a place on another host than the one asked for.
func (p place) detour() string {
	if p.url.Hostname() == p.asked.url.Hostname() {
		return ""
	}
	return fmt.Sprintf("%s redirected to %s, so this is the word of the second.", p.asked.origin(), p.origin())
}

// find locates the page whose tools are wanted.
func (t trip) find(ctx context.Context, site string) (place, error) {
	asked, err := parseAddress(site, t.relay)
	if err != nil {
		return place{}, err
	}
	p := place{address: asked, asked: asked}
	if asked.did.IsZero() {
		if p.address, err = t.landing(ctx, asked); err != nil {
			return place{}, err
		}
	}
	if p.did.IsZero() {
		return p, nil
	}
	if p.site, err = t.fetchSite(ctx, p.address); err != nil {
		return place{}, err
	}
	_, err = p.route()
	return p, err
}

func (t trip) browserSite(p place) browser.Site {
	if p.site == nil {
		return browser.Site{URL: p.url, Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if browser.SameOrigin(r.URL, p.url) {
				return t.client.RoundTrip(r)
			}
			// Not even our own relay, which may let loopback publish.
			return t.options.Client.RoundTrip(r)
		})}
	}
	return browser.Site{URL: p.url, Version: p.site.Version().Sig, Transport: t.sealed(p)}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
