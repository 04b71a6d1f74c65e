package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2/maybe"

	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

// NextSiteTS reserves the ts to sign a site with: above every one that this home
// has used, and above those of envelopes that were verified as its own. It is
// recorded first, since a relay may store an envelope whose answer is lost.
func (id *Identity) NextSiteTS(now time.Time, verified ...float64) (ts int64, err error) {
	err = id.Update(func(tx *Tx) error {
		s := Self.Get(tx)
		ts = max(signed.NextTS(now, verified...), s.SiteTS+1)
		s.SiteTS = ts
		Self.Put(tx, s)
		return nil
	})
	return ts, err
}

// SaveSite keeps a published envelope, a withdrawal too, so that the site can
// move while its relay is down.
func (id *Identity) SaveSite(envelope []byte) error {
	return maybe.WriteFile(filepath.Join(id.Dir, siteFile), envelope, 0o600)
}

// LastSite returns what [Identity.SaveSite] kept, or nil.
func (id *Identity) LastSite() (*site.Verified, error) {
	path := filepath.Join(id.Dir, siteFile)
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	last, err := site.Verify(raw, site.MaxLimits)
	if err == nil && last.DID() != id.DID() {
		err = fmt.Errorf("it is the site of %s", last.DID())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; publish again to replace it", path, err)
	}
	return last, nil
}
