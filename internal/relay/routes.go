package relay

import (
	"cmp"
	"net/http"
	"slices"

	"relayd/internal/pages"
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/httpd"
	"relayd/internal/relay/ui"
	"relayd/internal/version"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
)

// routes lists every route but the sites' pages. A new one is a line here, or
// in the Routes method of the package that serves it.
func (r *Relay) routes() []httpd.Route {
	return slices.Concat(
		r.gateway.Routes(),
		r.mailbox.Routes(),
		r.directory.Routes(),
		r.pages().Routes(),
		[]httpd.Route{
			{Method: http.MethodGet, Path: "/health", Client: r.serveHealth},
			{Method: http.MethodGet, Path: "/info", Client: r.serveInfo},
		},
	)
}

func (r *Relay) pages() ui.Pages {
	return ui.Pages{
		Name: cmp.Or(r.config.Name, r.config.Domain, "A relayd relay"), OwnURL: r.ownURL(), AllowCommand: r.allowCommand(),
		DownloadURL: r.config.DownloadURL, Community: r.mesh.CommunityName,
		Directory: r.directory, Gateway: r.gateway, Health: r.monitor.Report,
	}
}

// publicRoutes is all that clients can reach.
func (r *Relay) publicRoutes() http.Handler {
	mux := r.responder.ClientMux(r.routes())
	mux.Handle(pages.ScriptPrefix, pages.Scripts())
	ownDomains := r.ownDomainRoutes(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		if len(ownDomains) > 0 {
			if own := ownDomains[hostOf(req)]; own != nil {
				own.ServeHTTP(w, req)
				return
			}
		}
		if ui.RedirectMistyped(w, req) {
			return
		}
		// Pages are most requests, and must not have their paths tidied by mux.
		if gateway.IsPagePath(req.URL.Path) {
			r.gateway.ServePage(w, req)
		} else {
			mux.ServeHTTP(w, req)
		}
	})
}

// peerRoutes is all that other relays can reach.
func (r *Relay) peerRoutes() http.Handler {
	mux := r.responder.PeerMux(r.routes())
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		mux.ServeHTTP(w, req)
	})
}

func (r *Relay) serveHealth(w http.ResponseWriter, _ *http.Request) error {
	if _, err := r.store.Health(); err != nil {
		return err
	}
	return httpd.JSON(w, struct {
		Status string `json:"status"`
	}{"ok"})
}

// Info is what GET /info answers.
func (r *Relay) Info() api.Info {
	limits := r.content.Limits()
	return api.Info{
		Version: version.Version, PeerID: r.key.ID.String(), Addrs: r.mesh.Addrs(), PublicURL: r.PublicURL(),
		Limits: api.Limits{
			SiteBytes: limits.Bytes, SiteFiles: limits.Files, PathBytes: limits.PathBytes,
			CardBytes: card.MaxBytes, SendBytes: mail.MaxItemBytes,
			SiteTotalBytes: limits.Total, ManifestFiles: limits.ManifestFiles,
		},
	}
}

func (r *Relay) serveInfo(w http.ResponseWriter, _ *http.Request) error {
	return httpd.JSON(w, r.Info())
}
