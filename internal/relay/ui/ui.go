// Package ui is the relay's own pages: the front page, and a profile for
// each DID at /a/<zKey>. Start at [Pages.Routes].
package ui

import (
	"net/http"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/httpd"
)

// Pages is what the pages show. All of it is public.
type Pages struct {
	Name string
	// OwnURL is the relay's own public address, or "".
	OwnURL string
	// AllowCommand, followed by a DID, lets that DID publish.
	AllowCommand string
	Gateway      *gateway.Gateway
	Health       func() health.Report
}

// Routes lists the pages.
func (p Pages) Routes() []httpd.Route {
	return []httpd.Route{
		{Method: http.MethodGet, Path: "/{$}", Client: p.serveFront, SiteFirst: true},
		{Method: http.MethodGet, Path: "/a/{key}", Client: p.serveProfile, SiteFirst: true},
		{Method: http.MethodGet, Path: "/a/{key}/{$}", Client: p.serveProfile, SiteFirst: true},
	}
}
