package pages

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"time"

	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
	"relayd/internal/wire/siteaddr"
)

// ETag is a file's strong entity tag, from the SHA-256 of its bytes. It is the
// same on every gateway, and outlasts a publish that leaves the file alone.
func ETag(sum []byte) string { return `"` + hex.EncodeToString(sum[:16]) + `"` }

// A View is a site's files for one place: those under the path, or those of
// its origin.
type View interface {
	Site
	// Read returns a file that the view has.
	Read(ctx context.Context, path string) ([]byte, error)
}

// ReadRules parses a view's rules.
func ReadRules(ctx context.Context, v View) (*Rules, error) {
	var files [2][]byte
	for i, path := range []string{RedirectsFile, HeadersFile} {
		if v.Has(path) {
			var err error
			if files[i], err = v.Read(ctx, path); err != nil {
				return nil, err
			}
		}
	}
	return ParseRules(files[0], files[1]), nil
}

// Files is the [View] of a folder in memory.
type Files map[string][]byte

// Single is false: a folder is not a one-page site.
func (Files) Single() bool { return false }

// Has reports whether there is a file at path.
func (f Files) Has(path string) bool {
	_, ok := f[path]
	return ok
}

// Read returns the file at path.
func (f Files) Read(_ context.Context, path string) ([]byte, error) { return f[path], nil }

// InMemory is the [View] of a verified envelope.
type InMemory struct{ *site.Verified }

// Has reports whether the site has a file at path.
func (s InMemory) Has(path string) bool {
	_, ok := s.Files()[path]
	return ok
}

// Read returns the file at path.
func (s InMemory) Read(_ context.Context, path string) ([]byte, error) {
	return s.Files()[path].Body, nil
}

// Handler serves v under /<zKey> as a gateway does. Any other path is a 404.
func Handler(v *site.Verified) http.Handler {
	return Server{DID: v.DID(), Path: InMemory{v}, Withdrawn: v.Withdrawn()}
}

// A Server serves one site in one place as a gateway does, but for [Scripts].
// It reads whole files, so it is for the preview and the visiting agent.
type Server struct {
	DID   did.DID
	Place Place
	// Path is the view under /<zKey>/. Origin is the whole view at the root of
	// an origin, or nil if that is the same.
	Path, Origin View
	Withdrawn    bool
}

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Place.SetHeaders(w.Header(), r)
	if s.Place != UnderPath {
		w.Header().Set(siteaddr.DIDHeader, s.DID.String())
	}
	at, ok := Locate(s.Place, s.DID.ZKey(), r.URL.Path)
	switch {
	case !ok:
		http.NotFound(w, r)
	case r.Method == http.MethodOptions:
		Preflight(w)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD, OPTIONS")
		http.Error(w, "A site can only be read.", http.StatusMethodNotAllowed)
	case s.Withdrawn:
		http.Error(w, "The author has withdrawn this site.", http.StatusGone)
	default:
		if err := s.serve(w, r, at); err != nil {
			http.Error(w, "A file of the site cannot be read: "+err.Error(), http.StatusBadGateway)
		}
	}
}

// View is the one that serves an address.
func (s Server) View(at Address) View {
	if at.OriginView() && s.Origin != nil {
		return s.Origin
	}
	return s.Path
}

func (s Server) serve(w http.ResponseWriter, r *http.Request, at Address) error {
	view := s.View(at)
	rules, err := ReadRules(r.Context(), view)
	if err != nil {
		return err
	}
	answer := rules.Answer(view, at, r)
	switch {
	case answer.Location != "":
		answer.Redirect(w)
		return nil
	case answer.File == "":
		http.Error(w, "This site has no such page.", answer.Status)
		return nil
	}
	body, err := view.Read(r.Context(), answer.File)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", TypeOf(answer.File, body))
	answer.SetHeaders(w.Header())
	if answer.Status != http.StatusOK {
		w.WriteHeader(answer.Status)
		_, _ = w.Write(body) // The client has left.
		return nil
	}
	sum := sha256.Sum256(body)
	w.Header().Set("Etag", ETag(sum[:]))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	return nil
}
