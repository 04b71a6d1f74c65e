package content

import (
	"context"
	"errors"
	"io"
	"slices"
)

// A Reader streams a [Form] a block at a time.
type Reader struct {
	ctx    context.Context
	form   *Form
	offset int64
	// block is the checked block that starts at blockAt.
	block   []byte
	blockAt int64
	err     error
}

// NewReader returns a reader at the start of b. ctx bounds its waits for holders.
func (b *Form) NewReader(ctx context.Context) *Reader { return &Reader{ctx: ctx, form: b} }

// Err returns the error of the last block that could not be read, if any.
func (r *Reader) Err() error { return r.err }

// unread returns checked bytes from the offset to the end of its block.
func (r *Reader) unread() ([]byte, error) {
	if r.offset >= r.form.Size {
		return nil, io.EOF
	}
	if start := r.offset - r.offset%blockSize; len(r.block) == 0 || start != r.blockAt {
		yield()
		n := int(min(blockSize, r.form.Size-start))
		r.block, r.blockAt = slices.Grow(r.block[:0], n)[:n], start
		if err := r.form.readAt(r.ctx, r.block, start); err != nil {
			r.block, r.err = r.block[:0], err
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

// WriteTo writes the rest of the form, with no buffer but the reader's own.
func (r *Reader) WriteTo(w io.Writer) (written int64, err error) {
	for r.offset < r.form.Size {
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
		offset += r.form.Size
	}
	if offset < 0 {
		return 0, errors.New("seek before the start")
	}
	r.offset = offset
	return offset, nil
}
