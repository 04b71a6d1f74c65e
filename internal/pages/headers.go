package pages

import "net/http"

// A Policy is the Content-Security-Policy of a site's responses.
type Policy []string

// Nothing loads from, or is sent to, another origin.
const confined = "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; " +
	"img-src 'self' data:; font-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; " +
	"base-uri 'none'; form-action 'none'; media-src 'self' data:; worker-src 'self' blob:"

var (
	// SharedOrigin is for a gateway. Without the sandbox, the sites on it
	// could read each other's storage and script each other.
	SharedOrigin = Policy{confined + "; sandbox allow-scripts allow-forms allow-modals allow-downloads " +
		"allow-popups allow-popups-to-escape-sandbox"}
	// OwnOrigin is for a host name that serves one DID alone.
	OwnOrigin = Policy{confined}
)

// Header values are shared between responses, which saves their allocation.
var (
	anyOrigin  = []string{"*"}
	sameOrigin = []string{"same-origin"}
	noSniff    = []string{"nosniff"}
	noReferrer = []string{"no-referrer"}
	noCache    = []string{"no-cache"}
)

// SetHeaders sets what every response of a site carries.
func (p Policy) SetHeaders(h http.Header) {
	h["Content-Security-Policy"] = p
	// A sandboxed page has no origin, so even its own files are cross-origin.
	h["Access-Control-Allow-Origin"] = anyOrigin
	h["Cross-Origin-Opener-Policy"] = sameOrigin
	h["X-Content-Type-Options"] = noSniff
	h["Referrer-Policy"] = noReferrer
	h["Cache-Control"] = noCache
}

// Preflight answers a CORS preflight for something public and read-only.
func Preflight(w http.ResponseWriter) {
	h := w.Header()
	h["Access-Control-Allow-Origin"] = anyOrigin
	h.Set("Access-Control-Allow-Methods", "GET, HEAD, OPTIONS")
	h.Set("Access-Control-Allow-Headers", "*")
	h.Set("Access-Control-Max-Age", "86400")
	w.WriteHeader(http.StatusNoContent)
}
