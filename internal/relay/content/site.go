package content

import (
	"bufio"
	"context"
	"io"

	"github.com/maypok86/otter/v2"

	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// A Site is what verifying a stored site left in memory: its paths and their
// digests, and none of their content.
type Site struct {
	DID  did.DID
	Head store.Head

	repository *Repository
	outline    *site.Outline
	skeleton   Blob
	files      map[string]*File
}

// A File is one file of a [Site], in the forms that it is stored in.
type File struct {
	// ContentType is a header value, shared between responses.
	ContentType []string
	Plain       Blob
	// Gzip is nil for a file that does not compress.
	Gzip *Blob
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
func (v *Site) Single() bool { return v.outline.Single }

// Withdrawn reports whether the author has taken the site down.
func (v *Site) Withdrawn() bool { return len(v.files) == 0 }

// Has reports whether the site has a file at path.
func (v *Site) Has(path string) bool { return v.files[path] != nil }

// File returns the file at path, or nil.
func (v *Site) File(path string) *File { return v.files[path] }

// weight estimates the memory that v holds. It is capped so that even the
// largest site stays cached, and is not verified anew for each request.
func (v *Site) weight() uint32 {
	const perSite, perFile = 700, 600
	weight := perSite + v.Head.Size/blockSize*sumSize
	for path := range v.files {
		weight += int64(perFile + 3*len(path))
	}
	return uint32(min(weight, siteCacheBytes/2))
}

// Check compares every stored byte of the site with its digest.
func (v *Site) Check() error {
	if err := v.skeleton.Check(); err != nil {
		return err
	}
	for _, f := range v.files {
		if err := f.Plain.Check(); err != nil {
			return err
		}
		if f.Gzip != nil {
			if err := f.Gzip.Check(); err != nil {
				return err
			}
		}
	}
	return nil
}

// WriteEnvelope rebuilds the canonical envelope from checked blocks, holding
// only a few of them at a time.
func (v *Site) WriteEnvelope(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, blockSize)
	files := &Reader{}
	err := v.outline.Assemble(buffered, v.skeleton.NewReader(), func(w io.Writer, path string) error {
		files.reset(&v.files[path].Plain)
		_, err := files.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}
