// Package ui is the relay's own pages: the front page, and a profile for
// each DID at /a/<zKey>. Start at [Pages.Register].
package ui

import (
	"cmp"
	_ "embed"
	"net/http"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/httpd"
	"relayd/internal/safetext"
)

var (
	//go:embed front.html
	frontText string
	frontPage = httpd.NewPage(frontText)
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

// Register adds the pages to mux.
func (p Pages) Register(mux *http.ServeMux) {
	p.Gateway.Responder.Route(mux, http.MethodGet, "/{$}", p.serveFront)
	p.Gateway.Responder.Route(mux, http.MethodGet, "/a/{key}", p.serveProfile)
	p.Gateway.Responder.Route(mux, http.MethodGet, "/a/{key}/{$}", p.serveProfile)
}

// A light is a state without its details, which are the operator's business.
type light struct{ Label, State, Colour string }

var colours = map[health.State]string{health.Healthy: "green", health.Failed: "red"}

func (p Pages) serveFront(w http.ResponseWriter, r *http.Request) error {
	report, open := p.Health(), p.Gateway.OpenPublishing
	mesh, publishing := light{"Mesh", "off", ""}, light{"Publishing", "by invitation", ""}
	if check, on := report.Mesh(); on && check.Level == health.OK {
		mesh = light{"Mesh", "connected", "green"}
	} else if on {
		mesh = light{"Mesh", "no peers", "amber"}
	}
	if open {
		publishing = light{"Publishing", "open", "green"}
	}
	frontPage.Write(w, http.StatusOK, struct {
		Name, URL, AllowCommand string
		Open                    bool
		Lights                  []light
	}{
		// Not the public URL, which may be another relay's.
		Name: safetext.Line(p.Name), URL: cmp.Or(p.OwnURL, gateway.AskedURL(r)), AllowCommand: p.AllowCommand, Open: open,
		Lights: []light{{"Status", report.State.Words(), cmp.Or(colours[report.State], "amber")}, mesh, publishing},
	})
	return nil
}
