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
