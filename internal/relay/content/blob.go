package content

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/minio/highwayhash"

	"relayd/internal/relay/store"
)

const (
	// blockSize is the run of bytes that one digest covers, and so the least
	// that a slow reader holds in memory.
	blockSize = 16 << 10
	sumSize   = highwayhash.Size128
)

// A digest is HighwayHash-128 under the process's secret key. Whoever can alter
// the file cannot aim for a collision, and it is several times faster than
// SHA-256 on a Pi, which has no instructions for that.
type digest [sumSize]byte

func (s *Repository) digest(block []byte) digest { return highwayhash.Sum128(block, s.key[:]) }

// A Blob is one stored value of a verified site. Each of its methods checks the
// stored bytes, and fails with [ErrDamaged] or [ErrChanged] if they differ.
type Blob struct {
	Size int64
	// ETag and Length are header values, shared between responses.
	ETag, Length []string

	site *Site
	part store.Part
	sums []digest
}

var errMismatch = errors.New("digest mismatch")

// yield comes between the steps of a long check or transfer. Left to the
// scheduler, each runs for 10 ms at a time, and a request for a page waits
// behind a hundred of them for a second.
func yield() { runtime.Gosched() }

// Check checks the whole value where it lies, and copies nothing.
func (b *Blob) Check() error {
	for at := 0; ; at += largeBytes {
		end := min(at+largeBytes, int(b.Size))
		err := b.view(func(stored []byte) bool { return b.matches(stored[at:end], at/blockSize) })
		if yield(); err != nil || end == int(b.Size) {
			return err
		}
	}
}

// ReadAll fills buf, of length Size, with checked bytes.
func (b *Blob) ReadAll(buf []byte) error { return b.read(buf, 0) }

// read fills buf with whole blocks, from block first on. It checks its own
// copy, since the stored bytes could change between a check and a copy.
func (b *Blob) read(buf []byte, first int) error {
	return b.view(func(stored []byte) bool {
		for at := 0; at < len(buf); at += blockSize { // One block at a time stays in the CPU's cache.
			block := buf[at:min(at+blockSize, len(buf))]
			copy(block, stored[first*blockSize+at:])
			if !b.matches(block, first+at/blockSize) {
				return false
			}
		}
		return true
	})
}

func (b *Blob) matches(data []byte, first int) bool {
	for i := first; len(data) > 0; i++ {
		n := min(len(data), blockSize)
		if b.site.repository.digest(data[:n]) != b.sums[i] {
			return false
		}
		data = data[n:]
	}
	return true
}

func (b *Blob) view(intact func(stored []byte) bool) error {
	v := b.site
	err := v.repository.store.ViewSite(v.DID, func(view store.SiteView) error {
		if stored := view.Get(b.part); int64(len(stored)) == b.Size && intact(stored) {
			return nil
		}
		if head := view.Head(); head.Version != v.Head.Version || !head.Present() {
			return ErrChanged
		}
		return errMismatch
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrChanged):
		v.repository.forget(store.Site, v.DID)
		return err
	default:
		return v.repository.damaged(store.Site, v.DID, fmt.Errorf("part %q: %w", b.part, err))
	}
}

// A Reader streams a [Blob] a block at a time, with no transaction open
// between blocks.
type Reader struct {
	blob   *Blob
	offset int64
	// block is the checked block that starts at blockAt.
	block   []byte
	blockAt int64
}

// NewReader returns a reader at the start of b.
func (b *Blob) NewReader() *Reader { return &Reader{blob: b} }

func (r *Reader) reset(b *Blob) { *r = Reader{blob: b, block: r.block[:0]} }

// unread returns checked bytes from the offset to the end of its block.
func (r *Reader) unread() ([]byte, error) {
	if r.offset >= r.blob.Size {
		return nil, io.EOF
	}
	if start := r.offset - r.offset%blockSize; len(r.block) == 0 || start != r.blockAt {
		yield()
		n := int(min(blockSize, r.blob.Size-start))
		r.block, r.blockAt = slices.Grow(r.block[:0], n)[:n], start
		if err := r.blob.read(r.block, int(start/blockSize)); err != nil {
			r.block = r.block[:0]
			return nil, err
		}
	}
	return r.block[r.offset-r.blockAt:], nil
}

func (r *Reader) Read(p []byte) (int, error) {
	unread, err := r.unread()
	n := copy(p, unread)
	r.offset += int64(n)
	return n, err
}

// WriteTo writes the rest of the blob, with no buffer but the reader's own.
func (r *Reader) WriteTo(w io.Writer) (written int64, err error) {
	for r.offset < r.blob.Size {
		unread, err := r.unread()
		if err != nil {
			return written, err
		}
		n, err := w.Write(unread)
		r.offset, written = r.offset+int64(n), written+int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Seek implements io.Seeker.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.offset
	case io.SeekEnd:
		offset += r.blob.Size
	}
	if offset < 0 {
		return 0, errors.New("seek before the start")
	}
	r.offset = offset
	return offset, nil
}
