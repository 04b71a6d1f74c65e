package wiretest

import (
	"errors"
	"fmt"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// Blobs holds blobs in memory.
type Blobs map[site.Hash][]byte

// Read is a [site.BlobReader].
func (b Blobs) Read(blob site.Blob) ([]byte, error) {
	data, ok := b[blob.Hash]
	if !ok {
		return nil, fmt.Errorf("no blob %s", blob.Hash)
	}
	return data, blob.Check(data)
}

// Add keeps the blobs of pairs of path and content, and returns the files.
func (b Blobs) Add(files ...string) map[string]site.FileRef {
	refs := map[string]site.FileRef{}
	for i := 0; i < len(files); i += 2 {
		body := []byte(files[i+1])
		ref := site.RefOf(body)
		for n, hash := range ref.Hashes {
			b[hash] = body[n*site.BlobSize:][:ref.Blob(n).Size]
		}
		refs[files[i]] = ref
	}
	return refs
}

// Manifest signs pairs of path and content as their owner, with a twin if that
// fits the default limits.
func Manifest(t testing.TB, key did.Key, ts int64, files ...string) (*site.Manifest, Blobs) {
	t.Helper()
	blobs := Blobs{}
	listing := site.Listing{Files: blobs.Add(files...)}
	var sig string
	if twin, err := site.SignTwin(key, ts, 0, listing.Files, blobs.Read, site.DefaultLimits); !errors.Is(err, site.ErrTooLarge) {
		testkit.Must(t, err)
		sig = twin.Sig()
	}
	m, err := site.SignManifest(site.Signer{Key: key}, ts, 0, listing, sig)
	testkit.Must(t, err)
	return m, blobs
}

// KeyManifest signs pairs of path and content with a site key that owner made
// for an epoch.
func KeyManifest(t testing.TB, owner, key did.Key, ts, epoch int64, files ...string) (*site.Manifest, Blobs) {
	t.Helper()
	siteKey, err := site.SignSiteKey(owner, key.DID(), epoch)
	testkit.Must(t, err)
	blobs := Blobs{}
	m, err := site.SignManifest(site.Signer{Key: key, SiteKey: siteKey}, ts, epoch, site.Listing{Files: blobs.Add(files...)}, "")
	testkit.Must(t, err)
	return m, blobs
}
