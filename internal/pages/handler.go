package pages

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"time"

	"relayd/internal/wire/site"
)

// ETag is a file's strong entity tag, from the SHA-256 of its bytes. It is the
// same on every gateway, and outlasts a publish that leaves the file alone.
func ETag(sum []byte) string { return `"` + hex.EncodeToString(sum[:16]) + `"` }

// InMemory adapts a verified site to [Resolve].
type InMemory struct{ *site.Verified }

// Has reports whether the site has a file at path.
func (s InMemory) Has(path string) bool {
	_, ok := s.Files()[path]
	return ok
}

// Handler serves v under /<zKey> as a gateway does. Any other path is a 404.
func Handler(v *site.Verified) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		SharedOrigin.SetHeaders(w.Header())
		zKey, rest := SplitPath(r.URL.Path)
		switch {
		case zKey != v.DID().ZKey():
			http.NotFound(w, r)
		case r.Method == http.MethodOptions:
			Preflight(w)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD, OPTIONS")
			http.Error(w, "A site can only be read.", http.StatusMethodNotAllowed)
		case v.Withdrawn():
			http.Error(w, "The author has withdrawn this site.", http.StatusGone)
		default:
			serveRoute(w, r, v, Resolve(InMemory{v}, rest))
		}
	})
}

func serveRoute(w http.ResponseWriter, r *http.Request, v *site.Verified, route Route) {
	if route.Status == http.StatusMovedPermanently {
		w.Header().Set("Location", WithSlash(r.URL))
		w.WriteHeader(route.Status)
		return
	}
	if route.File == "" {
		http.NotFound(w, r)
		return
	}
	file := v.Files()[route.File]
	w.Header().Set("Content-Type", ContentType(route.File, file.Text))
	if route.Status != http.StatusOK {
		w.WriteHeader(route.Status)
		_, _ = w.Write(file.Body) // The reader has left.
		return
	}
	sum := sha256.Sum256(file.Body)
	w.Header().Set("Etag", ETag(sum[:]))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file.Body))
}
