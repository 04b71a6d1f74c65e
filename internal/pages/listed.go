package pages

import (
	"crypto/sha256"

	"relayd/internal/wire/site"
)

// FileETag is the [ETag] of a file that is named by its blobs. That of a file
// of several blobs comes from the hash of their hashes.
func FileETag(ref site.FileRef) string {
	if len(ref.Hashes) == 1 {
		return ETag(ref.Hashes[0][:])
	}
	sum := sha256.New()
	for _, hash := range ref.Hashes {
		sum.Write(hash[:])
	}
	return ETag(sum.Sum(nil))
}

// Listed is one view of a site whose files are read blob by blob.
type Listed struct {
	Listing  site.Listing
	OnePage  bool
	OnOrigin bool
	Read     site.BlobReader
}

// Single reports whether this is a one-page site.
func (v Listed) Single() bool { return v.OnePage }

// Has reports whether the site has a file at path.
func (v Listed) Has(path string) bool {
	_, ok := v.Listing.Files[path]
	return ok
}

// File is the file at path, or an empty one.
func (v Listed) File(path string) site.FileRef {
	ref, _ := v.Listing.File(path, v.OnOrigin)
	return ref
}

// Start returns the first blob of the file at path, which is enough for [TypeOf]
// and [ParseRules]. It is nil for a file that is empty or not there.
func (v Listed) Start(path string) ([]byte, error) {
	if ref := v.File(path); ref.Size > 0 {
		return v.Read(ref.Blob(0))
	}
	return nil, nil
}

// Rules parses the view's rules.
func (v Listed) Rules() (*Rules, error) {
	redirects, err := v.Start(RedirectsFile)
	if err != nil {
		return nil, err
	}
	headers, err := v.Start(HeadersFile)
	return ParseRules(redirects, headers), err
}
