package author

import (
	"context"
	"errors"
	"time"

	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

// Records remember what an author has signed. A *home.Identity is one.
type Records interface {
	// NextSiteTS reserves a ts above every earlier one, and above verified.
	NextSiteTS(now time.Time, verified ...float64) (int64, error)
	// SiteEpoch records atLeast, and returns the greatest epoch so far.
	SiteEpoch(atLeast int64) (int64, error)
	// LastSite returns the owner's newest envelope that SaveSite kept, or nil.
	LastSite() (site.Envelope, error)
	ReadSiteBlob(site.Blob) ([]byte, error)
	SaveSiteBlob(site.Blob, []byte) error
	SaveSite(context.Context, site.Envelope, site.BlobReader) error
}

// NoRecords are the [Records] of a key that has no home, as in CI.
type NoRecords struct{}

// NextSiteTS goes by the clock and verified alone.
func (NoRecords) NextSiteTS(now time.Time, verified ...float64) (int64, error) {
	return signed.NextTS(now, verified...), nil
}

// SiteEpoch knows of none greater.
func (NoRecords) SiteEpoch(atLeast int64) (int64, error) { return atLeast, nil }

// LastSite has none.
func (NoRecords) LastSite() (site.Envelope, error) { return nil, nil }

// ReadSiteBlob has none.
func (NoRecords) ReadSiteBlob(site.Blob) ([]byte, error) {
	return nil, errors.New("no copy of the site is kept here")
}

// SaveSiteBlob keeps nothing.
func (NoRecords) SaveSiteBlob(site.Blob, []byte) error { return nil }

// SaveSite keeps nothing.
func (NoRecords) SaveSite(context.Context, site.Envelope, site.BlobReader) error { return nil }
