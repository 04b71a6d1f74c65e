package content

import (
	"context"
	"errors"
	"io"
	"slices"

	"relayd/internal/wire/site"
)

// A Reader streams a [Form] a block at a time, or several with [Reader.UseBuffer].
type Reader struct {
	ctx    context.Context
	form   *Form
	offset int64
	// checked holds whole blocks, and starts at checkedAt.
	checked   []byte
	checkedAt int64
	err       error
}

// NewReader returns a reader at the start of b. ctx bounds its waits for holders.
func (b *Form) NewReader(ctx context.Context) *Reader { return &Reader{ctx: ctx, form: b} }

// UseBuffer lets r read as many blocks at a time as buf has room for.
func (r *Reader) UseBuffer(buf []byte) { r.checked = buf[:0] }

// Err returns the error of the last block that could not be read, if any.
func (r *Reader) Err() error { return r.err }

// unread returns checked bytes from the offset on, at most want of them. It
// reads no block beyond those, and does not wait for a blob after the first.
func (r *Reader) unread(want int64) ([]byte, error) {
	if r.offset >= r.form.Size {
		return nil, io.EOF
	}
	want = min(want, r.form.Size-r.offset)
	if r.offset < r.checkedAt || r.offset >= r.checkedAt+int64(len(r.checked)) {
		yield()
		start := r.offset - r.offset%blockSize
		wanted, room := (r.offset+want-start+blockSize-1)/blockSize, int64(cap(r.checked))/blockSize
		n := int(min(max(min(wanted, room), 1)*blockSize, r.form.Size-start, site.BlobSize-start%site.BlobSize))
		r.checked, r.checkedAt = slices.Grow(r.checked[:0], n)[:n], start
		if err := r.form.readAt(r.ctx, r.checked, start); err != nil {
			r.checked, r.err = r.checked[:0], err
			return nil, err
		}
	}
	unread := r.checked[r.offset-r.checkedAt:]
	return unread[:min(int64(len(unread)), want)], nil
}

func (r *Reader) Read(p []byte) (int, error) {
	unread, err := r.unread(int64(len(p)))
	r.offset += int64(len(unread))
	return copy(p, unread), err
}

// WriteTo writes the rest of the form.
func (r *Reader) WriteTo(w io.Writer) (int64, error) { return r.WriteN(w, r.form.Size-r.offset) }

// WriteN writes the next size bytes, with no buffer but the reader's own.
func (r *Reader) WriteN(w io.Writer, size int64) (written int64, err error) {
	for written < size {
		unread, err := r.unread(size - written)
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
