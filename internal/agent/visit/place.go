package visit

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"relayd/internal/pages"
	"relayd/internal/wire/site"
)

// A place is a page that exists.
type place struct {
	address
	// site is the verified envelope, or nil on an ordinary origin.
	site *site.Verified
	// asked is the address that led here.
	asked address
}

func (p place) source() Source { return Source{URL: p.url.String(), DID: p.did} }

// sourceAt is source for an open page, which may have moved within its origin.
func (p place) sourceAt(now *url.URL) Source {
	if now == nil || len(now.String()) > maxAddressBytes {
		return p.source()
	}
	return Source{URL: now.String(), DID: p.did}
}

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

// route returns the file that a signed place names. A folder's URL gets its slash.
func (p place) route() (file string, err error) {
	_, rest := pages.SplitPath(p.url.Path)
	route := pages.Resolve(pages.InMemory{Verified: p.site}, rest)
	switch route.Status {
	case http.StatusOK:
		return route.File, nil
	case http.StatusMovedPermanently:
		p.url.Path, p.url.RawPath = p.url.Path+"/", ""
		return p.route()
	}
	paths := filePaths(p.site)
	return "", fmt.Errorf("the site has nothing at %.200q; its files include %.100q", rest, paths[:min(len(paths), 10)])
}
