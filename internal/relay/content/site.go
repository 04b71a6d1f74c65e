package content

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"relayd/internal/relay/blobs"
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// A Site is what verifying a stored site left in memory: its paths and their
// hashes, and none of their content.
type Site struct {
	DID  did.DID
	Head store.Head

	repository *Repository
	// manifest is nil for a site that came as a version 1 or 2 envelope.
	manifest *site.Manifest
	// whole is that envelope, or the manifest's twin once it has been checked.
	whole atomic.Pointer[wholeEnvelope]
	// notCurrent marks a pending or earlier version, whose blobs no holder offers.
	notCurrent bool
	// origin has the files that differ on the site's own origin.
	files, origin map[string]*File

	// pathRules and originRules are nil until they are first read.
	pathRules, originRules atomic.Pointer[parsedRules]

	indexOnce sync.Once
	blobSizes map[site.Hash]int
}

// Site returns a DID's site, verifying it if this process has not yet. It
// returns [store.ErrNotFound] or [ErrDamaged] if there is no good one.
func (s *Repository) Site(ctx context.Context, id did.DID) (*Site, error) {
	return s.sites.Get(ctx, id.ZKey(), otter.LoaderFunc[string, *Site](func(ctx context.Context, _ string) (*Site, error) {
		return s.loadSite(ctx, id)
	}))
}

// KnownSite is [Repository.Site] for one that is already verified, and nil otherwise.
func (s *Repository) KnownSite(zKey string) *Site {
	v, _ := s.sites.GetIfPresent(zKey)
	return v
}

// Single reports whether this is a one-page site.
func (v *Site) Single() bool { return v.manifest == nil && v.whole.Load().outline.Single }

// Withdrawn reports whether the author has taken the site down.
func (v *Site) Withdrawn() bool { return len(v.files) == 0 }

// NeedsOrigin reports whether the author says that the site does not work under /<zKey>/.
func (v *Site) NeedsOrigin() bool { return v.manifest != nil && v.manifest.Listing().NeedsOrigin }

// Has reports whether the site has a file at path.
func (v *Site) Has(path string) bool { return v.files[path] != nil }

// File returns the file at path as it is under /<zKey>/, or nil.
func (v *Site) File(path string) *File { return v.files[path] }

// A View is a site as it is served in one place. Both views have the same paths.
type View struct {
	*Site
	onOrigin bool
}

// View returns the site as it is on its own origin, or else under /<zKey>/.
func (v *Site) View(onOrigin bool) View { return View{v, onOrigin} }

// File returns the file at path, or nil.
func (v View) File(path string) *File {
	if v.onOrigin && v.origin[path] != nil {
		return v.origin[path]
	}
	return v.files[path]
}

// Blob returns one of the site's blobs as a file without a name, or nil.
func (v *Site) Blob(hash site.Hash) *File {
	v.indexOnce.Do(func() {
		v.blobSizes = map[site.Hash]int{}
		for _, f := range v.allFiles() {
			for blob := range f.ref.Blobs() {
				v.blobSizes[blob.Hash] = blob.Size
			}
		}
	})
	size, ok := v.blobSizes[hash]
	if !ok {
		return nil
	}
	return v.blobFile(site.Blob{Hash: hash, Size: size})
}

func (v *Site) blobFile(blob site.Blob) *File {
	return v.newFile("", site.FileRef{Size: int64(blob.Size), Hashes: []site.Hash{blob.Hash}})
}

func (v *Site) blobName(blob site.Blob) blobs.Name { return blobs.Name{DID: v.DID, Hash: blob.Hash} }

func (v *Site) allFiles() []*File {
	return slices.AppendSeq(slices.Collect(maps.Values(v.files)), maps.Values(v.origin))
}

// weight estimates the memory that v holds once all of it has been read. It is
// capped so that even the largest site stays cached, and is not verified anew
// for each request.
func (v *Site) weight() uint32 {
	const perSite, perFile = 900, 650
	weight := perSite + v.Head.Size/blockSize*sumSize
	for path := range v.files {
		weight += int64(perFile + 3*len(path))
	}
	return uint32(min(weight+v.rulesWeight(), siteCacheBytes/4))
}

// changed reports whether this version has been replaced or removed.
func (v *Site) changed() bool {
	head, err := v.repository.store.Head(store.Site, v.DID)
	return err == nil && (!head.Present() || head.Envelope().Sig != v.Head.Envelope().Sig)
}

// maxNamedFiles bounds the paths in the error of [Site.check].
const maxNamedFiles = 10

// check hashes every blob again. It goes on past a damaged one, so that all are
// found and set aside, and its error names their files.
func (v *Site) check(ctx context.Context) error {
	var first error
	failed := map[string]bool{}
	for _, f := range v.allFiles() {
		for i := range f.Plain.parts {
			if err := ctx.Err(); err != nil {
				return err
			}
			if _, err := f.Plain.parts[i].verify(WithoutFetching(ctx)); err != nil && !notFetched(err) {
				first, failed[f.path] = cmp.Or(first, err), true
			}
		}
	}
	if !errors.Is(first, ErrDamaged) {
		return first
	}
	var names []string
	for _, path := range slices.Sorted(maps.Keys(failed))[:min(len(failed), maxNamedFiles)] {
		names = append(names, strconv.Quote(path))
	}
	return fmt.Errorf("%w, in %d of its files: %s", ErrDamaged, len(failed), strings.Join(names, ", "))
}
