package httpd

import (
	_ "embed"
	"html/template"
	"net/http"
	"sync"
)

//go:embed layout.html
var layout string

// pagePolicy lets the relay's own pages run no script and load nothing.
const pagePolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// A Page is one of the relay's own pages, in the layout that they share.
type Page struct{ template func() *template.Template }

// NewPage takes a template that defines "title" and "main".
func NewPage(text string) Page {
	return Page{sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(layout + text)) })}
}

// Write answers with the page. Under a site's address, the site's policy stays.
func (p Page) Write(w http.ResponseWriter, status int, data any) {
	h := w.Header()
	if h.Get("Content-Security-Policy") == "" {
		h.Set("Content-Security-Policy", pagePolicy)
	}
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-cache")
	w.WriteHeader(status)
	_ = p.template().Execute(w, data) // The client has left.
}
