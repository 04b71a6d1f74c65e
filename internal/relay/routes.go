package relay

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"relayd/internal/pages"
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/hosts"
	"relayd/internal/relay/httpd"
	"relayd/internal/relay/ui"
	"relayd/internal/version"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/siteaddr"
)

// routes lists every route but the sites' pages. A new one is a line here, or
// in the Routes method of the package that serves it.
func (r *Relay) routes() []httpd.Route {
	return slices.Concat(
		r.gateway.Routes(),
		r.mailbox.Routes(),
		r.communityRoutes(),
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
		Directory: r.directory, Gateway: r.gateway, Health: r.monitor.Report, SiteOf: hosts.SiteOf,
	}
}

// publicRoutes is all that clients can reach. isPage reports whether a request
// is for a site's own files.
func (r *Relay) publicRoutes() (all http.Handler, isPage func(*http.Request) bool) {
	routes := r.routes()
	mux := r.responder.ClientMux(routes)
	mux.Handle(pages.ScriptPrefix, pages.Scripts())
	origins, names := originRoutes{r, mux, routes}, r.responder.Handle(r.serveName)
	isPage = func(req *http.Request) bool {
		hostname := siteaddr.Hostname(req.Host)
		if host, isOrigin := r.hosts.Host(hostname); isOrigin {
			return origins.beforeSite(req, host.DID, r.isOwnName(hostname)) == nil
		}
		return gateway.IsPagePath(req.URL.Path)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		hostname := siteaddr.Hostname(req.Host)
		switch host, isOrigin := r.hosts.Host(hostname); {
		case isOrigin:
			origins.serve(w, req, hostname, host)
		case ui.RedirectMistyped(w, req):
		case gateway.IsPagePath(req.URL.Path): // These must not have their paths tidied by mux.
			r.gateway.ServePage(w, req)
		case strings.HasPrefix(req.URL.Path, siteaddr.NamePrefix):
			names.ServeHTTP(w, req)
		default:
			mux.ServeHTTP(w, req)
		}
	}), isPage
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
		Version: version.Version, PeerID: r.key.ID.String(), Addrs: r.mesh.PublicAddrs(), PublicURL: r.PublicURL(),
		Limits: api.Limits{
			SiteBytes: limits.Bytes, SiteFiles: limits.Files, PathBytes: limits.PathBytes,
			CardBytes: card.MaxBytes, SendBytes: mail.MaxItemBytes,
			SiteTotalBytes: limits.Total, ManifestFiles: limits.ManifestFiles,
		},
	}
}

func (r *Relay) serveInfo(w http.ResponseWriter, req *http.Request) error {
	info := r.Info()
	if err := r.describeOrigins(&info, req); err != nil {
		return err
	}
	return httpd.JSON(w, info)
}
