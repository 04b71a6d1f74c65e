package relay

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"relayd/internal/pages"
	"relayd/internal/relay/hosts"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

func (r *Relay) placeOf(host hosts.Host) pages.Place {
	if host.OwnDomain || r.config.Sites.OwnPolicy {
		return pages.OnOwnDomain
	}
	return pages.OnOrigin
}

// isOwnName reports whether a host name is the relay's public one.
func (r *Relay) isOwnName(hostname string) bool {
	_, host, _ := strings.Cut(r.config.PublicURL, "://")
	return hostname == r.config.Domain || hostname == siteaddr.Hostname(host)
}

// urlOf is the address of one of the relay's host names for whoever sent req,
// or "" if they cannot reach it.
func (r *Relay) urlOf(hostname string, req *http.Request) string {
	if r.certifies(hostname) {
		return r.config.SecureURL(hostname)
	}
	// Whatever leads to the relay's own address leads to its other names too.
	like := &url.URL{Scheme: pages.Scheme(req), Host: req.Host}
	if !siteaddr.IsLocal(hostname) {
		if own, _ := url.Parse(r.ownURL()); own.Host != "" { // Config.Complete has checked it.
			like = own
		}
	} else if !siteaddr.IsLocal(siteaddr.Hostname(req.Host)) {
		return ""
	}
	if port := like.Port(); port != "" {
		hostname = net.JoinHostPort(hostname, port)
	}
	return like.Scheme + "://" + hostname
}

// relayURL is where the sender of req, on a site's origin, finds the relay's
// own pages, or "".
func (r *Relay) relayURL(req *http.Request) string {
	return cmp.Or(r.ownURL(), r.urlOf(siteaddr.Localhost, req), r.PublicURL())
}

// originHosts lists the names that serve a DID at their root, the best first.
func (r *Relay) originHosts(id did.DID) []string {
	names := r.hosts.DomainsOf(id)
	if domain := r.hosts.SitesDomain; domain != "" {
		names = append(names, siteaddr.Host(id, domain))
	}
	return names
}

// readyOrigin is the origin to which the sender of req can be sent now, or "".
// If that lacks only its certificate, one is ordered for later visitors.
func (r *Relay) readyOrigin(req *http.Request, id did.DID) string {
	certs := r.https.certs.Load()
	for _, name := range r.originHosts(id) {
		if certs != nil {
			certs.Demand(req.Context(), name)
		}
		if origin := r.urlOf(name, req); origin != "" && (!r.certifies(name) || (certs != nil && certs.Has(name))) {
			return origin
		}
	}
	return ""
}

// siteOrigin is the origin that a DID's author should give out.
func (r *Relay) siteOrigin(req *http.Request, id did.DID) api.SiteOrigin {
	certs := r.https.certs.Load()
	for _, name := range r.originHosts(id) {
		host, _ := r.hosts.Host(name)
		if origin := r.urlOf(name, req); origin != "" && (host.OwnDomain || !r.certifies(name) || certs.CanServe(name)) {
			return api.SiteOrigin{OriginURL: origin, OwnDomain: host.OwnDomain, OwnPolicy: r.placeOf(host) == pages.OnOwnDomain}
		}
	}
	return api.SiteOrigin{}
}

// certifies reports whether the relay serves HTTPS for a label or an own domain.
func (r *Relay) certifies(hostname string) bool {
	if _, domain, isLabel := siteaddr.ParseHost(hostname); isLabel {
		hostname = domain
	}
	return r.config.Certifies(hostname)
}

// describeOrigins fills in the parts of /info that depend on who asks, and about whom.
func (r *Relay) describeOrigins(info *api.Info, req *http.Request) error {
	if info.SitesDomain = r.hosts.SitesDomain; info.SitesDomain != "" {
		info.SitesURL = r.urlOf(info.SitesDomain, req)
	}
	if typed := req.URL.Query().Get("did"); typed != "" {
		id, err := did.ParseTyped(typed)
		if err != nil {
			return err
		}
		info.SiteOrigin = r.siteOrigin(req, id)
	}
	return nil
}

// ownURLs are the public addresses that should lead to this very relay.
func (r *Relay) ownURLs() []string {
	urls := r.config.OwnURLs()
	for _, name := range slices.Sorted(maps.Keys(r.hosts.Domains())) {
		if u := r.config.SecureURL(name); !siteaddr.IsLocal(name) && !slices.Contains(urls, u) {
			urls = append(urls, u)
		}
	}
	return urls
}
