package content

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"sync"

	"github.com/klauspost/compress/gzip"

	"relayd/internal/pages"
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// A loader verifies one stored site as a stream. The store's bytes are a
// mapping of its file and can change at any moment, so each block is copied
// once, and the signature and the digest both see that copy.
type loader struct {
	block [blockSize]byte
	gzip  gzip.Reader
}

var loaders = sync.Pool{New: func() any { return new(loader) }}

func (s *Repository) loadSite(ctx context.Context, id did.DID) (*Site, error) {
	head, err := s.store.Head(store.Site, id)
	if err != nil {
		return nil, err
	}
	leave, err := s.loading.enter(ctx, head.Size)
	if err != nil {
		return nil, err
	}
	defer leave()
	l := loaders.Get().(*loader)
	defer loaders.Put(l)

	v := &Site{DID: id, repository: s}
	err = s.store.ViewSite(id, func(view store.SiteView) error { return l.verify(v, view) })
	if errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if err != nil {
		return nil, s.damaged(store.Site, id, err)
	}
	return v, nil
}

func (l *loader) verify(v *Site, view store.SiteView) (err error) {
	skeleton := bytes.Clone(view.Get(store.SkeletonPart))
	if v.Head = view.Head(); skeleton == nil && !v.Head.Present() {
		return store.ErrNotFound
	}
	if v.outline, err = site.ParseSkeleton(skeleton); err != nil {
		return err
	}
	if v.outline.DID != v.DID || v.outline.Version != v.Head.Version {
		return errors.New("it is not the site that was stored")
	}
	v.skeleton = Blob{site: v, part: store.SkeletonPart}
	if _, err := l.record(&v.skeleton, skeleton, io.Discard); err != nil {
		return err
	}
	v.files = make(map[string]*File, len(v.outline.Entries))
	for _, e := range v.outline.Entries {
		v.files[e.Path] = &File{
			ContentType: []string{pages.ContentType(e.Path, e.Text)},
			Plain:       Blob{site: v, part: store.FilePart(e.Path)},
		}
	}
	return v.outline.Verify(bytes.NewReader(skeleton), func(signature io.Writer, path string) error {
		f := v.files[path]
		sum, err := l.record(&f.Plain, view.Get(f.Plain.part), signature)
		if err != nil {
			return err
		}
		part := store.GzipPart(path)
		if stored := view.Get(part); stored != nil {
			f.Gzip = &Blob{site: v, part: part}
			if err := l.recordGzip(f.Gzip, stored, f.Plain.Size, sum); err != nil {
				return fmt.Errorf("the gzip form of %q: %w", path, err)
			}
		}
		return nil
	})
}

// record copies stored to w, fills in b, and returns the SHA-256 of the bytes.
func (l *loader) record(b *Blob, stored []byte, w io.Writer) ([]byte, error) {
	r := b.newRecorder(stored, &l.block)
	for ; r.next(); r.unread = nil {
		if _, err := w.Write(r.unread); err != nil {
			return nil, err
		}
	}
	return r.finish(), nil
}

// recordGzip is record for a gzip form. No signature covers one, so it must
// expand to the file, whose size and SHA-256 are given.
func (l *loader) recordGzip(b *Blob, stored []byte, size int64, sum []byte) error {
	r := b.newRecorder(stored, &l.block)
	if err := l.gzip.Reset(r); err != nil {
		return err
	}
	expanded := sha256.New()
	if _, err := io.Copy(expanded, io.LimitReader(&l.gzip, size+1)); err != nil {
		return err
	}
	if r.finish(); b.Size != int64(len(stored)) || !bytes.Equal(expanded.Sum(nil), sum) {
		return errors.New("it does not expand to the file")
	}
	return nil
}

// A recorder reads stored bytes a block at a time, digesting each into its blob.
type recorder struct {
	blob           *Blob
	stored, unread []byte
	block          *[blockSize]byte
	sha            hash.Hash
}

func (b *Blob) newRecorder(stored []byte, block *[blockSize]byte) *recorder {
	b.sums = make([]digest, 0, (len(stored)+blockSize-1)/blockSize)
	return &recorder{blob: b, stored: stored, block: block, sha: sha256.New()}
}

// next loads the next block if none is unread, and reports false at the end.
func (r *recorder) next() bool {
	if len(r.unread) == 0 && len(r.stored) > 0 {
		n := copy(r.block[:], r.stored)
		r.unread, r.stored = r.block[:n], r.stored[n:]
		r.blob.sums = append(r.blob.sums, r.blob.site.repository.digest(r.unread))
		r.blob.Size += int64(n)
		r.sha.Write(r.unread)
	}
	return len(r.unread) > 0
}

func (r *recorder) Read(p []byte) (int, error) {
	if !r.next() {
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// finish sets the blob's headers, and returns the SHA-256 of what was read.
func (r *recorder) finish() []byte {
	sum := r.sha.Sum(nil)
	r.blob.ETag, r.blob.Length = []string{pages.ETag(sum)}, []string{strconv.FormatInt(r.blob.Size, 10)}
	return sum
}
