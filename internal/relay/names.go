package relay

import (
	"net/http"

	"relayd/internal/pages"
	"relayd/internal/relay/httpd"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

// serveName answers /@NAME and below. A name can change hands, so it only ever
// redirects, and nothing is stored in a browser under it.
func (r *Relay) serveName(w http.ResponseWriter, req *http.Request) error {
	return httpd.ReadOnly(w, req, func(w http.ResponseWriter, req *http.Request) error {
		location, _ := r.nameLocation(req)
		if location == "" {
			return api.Errorf(api.NotFound, "No site has this name on this gateway. Check its spelling, or ask its author for the site's address.")
		}
		redirectTo(location).ServeHTTP(w, req)
		return nil
	})
}

// nameLocation is where a request for /@NAME leads, or "" for an unknown name.
func (r *Relay) nameLocation(req *http.Request) (location string, onOrigin bool) {
	typed, _ := pages.SplitPath(req.URL.Path)
	name, err := siteaddr.ParseName(typed)
	id, known := r.hosts.Name(name)
	if err != nil || !known {
		return "", false
	}
	rest := pages.AfterFirstSegment(req.URL)
	if origin := r.readyOrigin(req, id); origin != "" {
		return origin + rest, true
	}
	return siteaddr.Path(id) + rest, false
}

// namesForDirectory is every name, the operator's among them.
func (r *Relay) namesForDirectory() map[string]did.DID {
	r.mesh.NamesForDirectory() // It refreshes the cards that the community names.
	return r.hosts.Names()
}

// redirectTo sends the location as it is; [http.Redirect] would clean its path.
func redirectTo(location string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		h := w.Header()
		h.Set("Location", location)
		h.Set("Cache-Control", "no-cache")
		h.Set("Access-Control-Allow-Origin", "*")
		w.WriteHeader(http.StatusFound)
	})
}

func withQuery(location string, req *http.Request) string {
	if req.URL.RawQuery == "" {
		return location
	}
	return location + "?" + req.URL.RawQuery
}
