package relay

import (
	"net/http"
	"slices"
	"strings"

	"relayd/internal/pages"
	"relayd/internal/relay/hosts"
	"relayd/internal/relay/httpd"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

// writePath leads from a site's origin to the page that writes to its author.
const writePath = pages.ScriptPrefix + "write"

// originRoutes answers on the host names that serve one site at their root.
//
// The site can script every page of its origin, and read any key stored there.
// So the mail pages are elsewhere, unless the name is also the relay's own.
type originRoutes struct {
	*Relay
	// api serves relayRoutes, which are all but the sites' pages.
	api         http.Handler
	relayRoutes []httpd.Route
}

func (o originRoutes) serve(w http.ResponseWriter, req *http.Request, hostname string, host hosts.Host) {
	id := host.DID
	w.Header().Set(siteaddr.DIDHeader, id.String())
	if handler := o.beforeSite(req, id, o.isOwnName(hostname)); handler != nil {
		handler.ServeHTTP(w, hosts.WithSite(req, id))
	} else {
		o.gateway.ServeOrigin(w, req, id, o.placeOf(host))
	}
}

// beforeSite returns the handler of the few paths that are not the site's.
func (o originRoutes) beforeSite(req *http.Request, id did.DID, isRelay bool) http.Handler {
	path := req.URL.Path
	first, rest := pages.SplitPath(path)
	subject, _ := pages.SplitPath(rest)
	isProfile := first == "a" && (subject == id.ZKey() || subject == id.String())
	switch {
	case path == card.WellKnownPath || path == card.WellKnownLegacyPath:
		return o.wellKnownCard(id, (*card.Verified).Bare)
	case path == card.WellKnownSignedPath:
		return o.wellKnownCard(id, (*card.Verified).Bytes)
	case subject == id.String() && slices.Contains([]string{"site", "card", "blob"}, first),
		path == "/info" && req.URL.Query().Get("did") == id.String():
		return o.api // A visiting agent verifies the site with these.
	case isRelay && (isProfile || strings.HasPrefix(path, pages.ScriptPrefix) || httpd.BeforeSite(o.relayRoutes, req)):
		return o.api
	case isRelay && strings.HasPrefix(path, siteaddr.NamePrefix):
		// No other site has a path on this host, so only an origin will do.
		if location, onOrigin := o.nameLocation(req); onOrigin {
			return redirectTo(location)
		}
	case isProfile || path == writePath:
		if relayURL := o.relayURL(req); relayURL != "" {
			return redirectTo(withQuery(relayURL+"/a/"+id.ZKey(), req))
		}
		return o.api
	case path == pages.ScriptPrefix+"client.js" || strings.HasPrefix(path, pages.ScriptPrefix+"client/"):
		return o.api
	case strings.HasPrefix(path, pages.ScriptPrefix):
		return pages.Scripts()
	}
	return nil
}

func (r *Relay) wellKnownCard(id did.DID, form func(*card.Verified) []byte) http.Handler {
	return r.responder.Handle(func(w http.ResponseWriter, req *http.Request) error {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		return httpd.ReadOnly(w, req, func(w http.ResponseWriter, req *http.Request) error {
			c, err := r.gateway.Card(w, req, id)
			if err != nil {
				return err
			}
			httpd.SetJSONHeaders(w.Header())
			w.Header().Set("Cache-Control", "no-cache")
			_, _ = w.Write(form(c.Verified)) // The client has left.
			return nil
		})
	})
}
