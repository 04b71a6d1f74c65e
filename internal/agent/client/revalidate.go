package client

import (
	"context"
	"net/http"

	"relayd/internal/wire/site"
)

// HasSite reports whether the relay says that v is the envelope it has, which
// costs no download. It is false on any failure.
func (r *Relay) HasSite(ctx context.Context, v *site.Verified) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/site/"+v.DID().String(), nil)
	if err != nil {
		return false
	}
	req.Header.Set("If-None-Match", v.Version().ETag())
	resp, err := r.client.HTTP().Do(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusNotModified
}
