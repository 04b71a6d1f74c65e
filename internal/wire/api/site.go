package api

import "github.com/go-json-experiment/json/jsontext"

const (
	// FormManifest is the value of "form" in the query of GET /site/<did> that
	// asks for the manifest, if the site has one.
	FormManifest = "manifest"
	// DamagedHeader is set on that answer while the relay hosts the site and
	// knows one of its blobs to be damaged. Posting the envelope again repairs it.
	DamagedHeader = "Relayd-Damaged"
	// MaxBlobUpload bounds the tar of one POST /blobs/<did>, headers included.
	MaxBlobUpload = 8 << 20
)

// History answers GET /history/<did>.
type History struct {
	// Manifests are the earlier versions that the relay keeps, newest first.
	// The reader verifies each. While a site key's manifest is the site, the
	// owner's last version is among them even if it is of version 1 or 2.
	Manifests []jsontext.Value `json:"manifests"`
}
