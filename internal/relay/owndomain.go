package relay

import (
	"net/http"
	"net/url"
	"strings"

	"relayd/internal/pages"
	"relayd/internal/relay/httpd"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

// ownDomainRoutes maps each own domain to its handler. api is the relay's
// routes without the sites' pages.
func (r *Relay) ownDomainRoutes(api http.Handler) map[string]http.Handler {
	public, _ := url.Parse(r.ownURL()) // Config.Complete has checked it.
	handlers := map[string]http.Handler{}
	for name, id := range r.config.OwnDomains() {
		handlers[name] = r.ownDomain(id, api, name == r.config.Domain || name == public.Hostname())
	}
	return handlers
}

// ownDomain gives the site every path but a few. If the name is also the
// relay's address, the API keeps its paths there too.
func (r *Relay) ownDomain(id did.DID, api http.Handler, isRelay bool) http.Handler {
	site, bare := r.gateway.OwnDomain(id), r.wellKnownCard(id, (*card.Verified).Bare)
	exact := map[string]http.Handler{
		card.WellKnownPath: bare, card.WellKnownLegacyPath: bare,
		card.WellKnownSignedPath: r.wellKnownCard(id, (*card.Verified).Bytes),
		"/site/" + id.String():   api, "/card/" + id.String(): api, "/a/" + id.ZKey(): api,
	}
	var relayRoutes []httpd.Route
	if isRelay {
		relayRoutes = r.routes()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		handler := site
		if h := exact[req.URL.Path]; h != nil {
			handler = h
		} else if strings.HasPrefix(req.URL.Path, pages.ScriptPrefix) || httpd.BeforeSite(relayRoutes, req) {
			handler = api
		}
		handler.ServeHTTP(w, req)
	})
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
