package community

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	_ "embed"
	"net/http"
	"sync"
	"time"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/httpd"
	"relayd/internal/relay/ui"
	"relayd/internal/wire/api"
)

var (
	//go:embed page.html
	pageText        string
	writeStatusPage = ui.NewPageWriter(pageText)
)

const (
	pagePath = "/operator/mesh"
	// pageFreshFor is how long the page is made from the same answers, so that
	// reloading it does not load the members.
	pageFreshFor = 5 * time.Second
)

// A Page shows the mesh's [Status] to whoever has its link. It must not be
// copied after first use.
type Page struct {
	Status func(context.Context) (Status, error)

	keyOnce sync.Once
	key     string

	mu     sync.Mutex
	status Status
	made   time.Time
}

// Path is the page's link on this relay. It holds a secret, which lasts until
// the relay stops.
func (p *Page) Path() string { return pagePath + "?key=" + p.secret() }

func (p *Page) secret() string {
	p.keyOnce.Do(func() { p.key = rand.Text() })
	return p.key
}

// Route serves the page.
func (p *Page) Route() httpd.Route {
	return httpd.Route{Method: http.MethodGet, Path: pagePath, Client: p.serve}
}

func (p *Page) serve(w http.ResponseWriter, r *http.Request) error {
	if subtle.ConstantTimeCompare([]byte(r.URL.Query().Get("key")), []byte(p.secret())) != 1 {
		return api.Errorf(api.NotAllowed, "This page is for the relay's operator, and its link changes when the relay restarts. "+
			"`relayd mesh status --page` prints the link.")
	}
	status, err := p.current(r.Context())
	if err != nil {
		return api.Errorf(api.NotFound, "There is nothing to show: %v.", err)
	}
	view := struct {
		Status
		Title    string
		Warnings []health.Check
	}{Status: status, Title: "The mesh"}
	if status.Community != nil && status.Community.Name != "" {
		view.Title = status.Community.Name
	}
	for _, check := range status.Checks() {
		if check.Remedy != "" {
			view.Warnings = append(view.Warnings, check)
		}
	}
	writeStatusPage(w, http.StatusOK, view)
	return nil
}

func (p *Page) current(ctx context.Context) (Status, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.made) > pageFreshFor {
		// If the reader left meanwhile, every member would be remembered as down.
		status, err := p.Status(context.WithoutCancel(ctx))
		if err != nil {
			return Status{}, err
		}
		p.status, p.made = status, time.Now()
	}
	return p.status, nil
}
