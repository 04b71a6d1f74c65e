package api

import "github.com/go-json-experiment/json/jsontext"

const (
	// FormManifest is the value of "form" in the query of GET /site/<did> that
	// asks for the manifest, if the site has one.
	FormManifest = "manifest"
	// MaxBlobUpload bounds the tar of one POST /blobs/<did>, headers included.
	MaxBlobUpload = 8 << 20
)

// History answers GET /history/<did>.
type History struct {
	// Manifests are the earlier versions that the relay keeps, newest first.
	// The reader verifies each.
	Manifests []jsontext.Value `json:"manifests"`
}
