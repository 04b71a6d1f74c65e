package relay

import (
	"relayd/internal/relay/httpd"
	"relayd/internal/relay/mesh/community"
)

// communityRoutes are those of the roster, and the operator's page about the mesh.
func (r *Relay) communityRoutes() []httpd.Route {
	roster := community.Server{Joined: r.mesh.Community, RateLimit: r.gateway.RateLimit, Authorize: r.mailbox.Authorize, Holds: r.mesh.Holds}
	return append(roster.Routes(), r.mesh.StatusPage())
}
