package gateway

import (
	"errors"
	"net/http"
	"strings"

	"relayd/internal/pages"
	"relayd/internal/relay/content"
	"relayd/internal/relay/httpd"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
)

// IsPagePath reports whether a request path is under some site's address. No
// other route starts with a "z".
func IsPagePath(path string) bool { return strings.HasPrefix(path, "/z") }

// ServePage answers a request for /<zKey> and below.
func (g *Gateway) ServePage(w http.ResponseWriter, r *http.Request) {
	zKey, rest := pages.SplitPath(r.URL.Path)
	g.servePage(w, r, pages.SharedOrigin, zKey, rest)
}

// OwnDomain serves one DID's site at / and at /<zKey>/, without the sandbox.
// It must be the only site on its origin.
func (g *Gateway) OwnDomain(id did.DID) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first, rest := pages.SplitPath(r.URL.Path)
		if first != id.ZKey() {
			rest = r.URL.Path
		}
		g.servePage(w, r, pages.OwnOrigin, id.ZKey(), rest)
	})
}

func (g *Gateway) servePage(w http.ResponseWriter, r *http.Request, policy pages.Policy, zKey, rest string) {
	policy.SetHeaders(w.Header())
	err := httpd.ReadOnly(w, r, func(w http.ResponseWriter, r *http.Request) error {
		return retryIfChanged(func() error {
			v, err := g.siteAt(w, r, zKey)
			if err != nil {
				return err
			}
			return serveFromSite(w, r, v, rest)
		})
	})
	if err != nil {
		g.Responder.Refuse(w, r, err)
	}
}

func (g *Gateway) siteAt(w http.ResponseWriter, r *http.Request, zKey string) (*content.Site, error) {
	v := g.Content.KnownSite(zKey)
	if v == nil {
		id, err := did.ParseZKey(zKey)
		if err != nil {
			return nil, api.Errorf(api.NotFound, "This is not a site's address: %v.", err)
		}
		return g.Site(w, r, id)
	}
	if v.Head.Kept() && !g.Content.Rule(v.DID).Blocked {
		markStale(w, g.Content.Stale(v.DID))
		return v, nil
	}
	return g.Site(w, r, v.DID)
}

func serveFromSite(w http.ResponseWriter, r *http.Request, v *content.Site, rest string) error {
	if v.Withdrawn() {
		return api.Errorf(api.Withdrawn, "The author has withdrawn this site.")
	}
	route := pages.Resolve(v, rest)
	switch {
	case route.File != "":
		return serveFile(w, r, v.File(route.File), route.Status)
	case route.Status == http.StatusMovedPermanently:
		w.Header().Set("Location", pages.WithSlash(r.URL))
		w.WriteHeader(route.Status)
		return nil
	default:
		return api.Errorf(api.NotFound, "This site has no such page. Its front page is /%s/.", v.DID.ZKey())
	}
}

// retryIfChanged serves again if a publish replaced the site under a request,
// before anything was written.
func retryIfChanged(serve func() error) (err error) {
	const attempts = 5
	for range attempts {
		if err = serve(); !errors.Is(err, content.ErrChanged) {
			break
		}
	}
	return err
}

// abortOn cuts the connection if a body failed after its header was sent, so
// that no client takes the part for the whole.
func abortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
