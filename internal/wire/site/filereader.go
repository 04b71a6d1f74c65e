package site

import "io"

// Open returns a reader of the file that can seek. It reads only the blobs that
// it needs, and holds the last of them. It is not safe for concurrent use.
func (f FileRef) Open(read BlobReader) *io.SectionReader {
	return io.NewSectionReader(&fileReader{ref: f, read: read}, 0, f.Size)
}

type fileReader struct {
	ref  FileRef
	read BlobReader
	// data is the blob at index, or nil.
	index int
	data  []byte
}

// ReadAt relies on its SectionReader to keep p within the file.
func (r *fileReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if index := int(at / BlobSize); r.data == nil || index != r.index {
			data, err := r.read(r.ref.Blob(index))
			if err != nil {
				return n, err
			}
			r.index, r.data = index, data
		}
		n += copy(p[n:], r.data[at%BlobSize:])
	}
	return n, nil
}

// Or returns a reader that asks other for the blobs that read fails to give.
func (read BlobReader) Or(other BlobReader) BlobReader {
	return func(blob Blob) ([]byte, error) {
		if data, err := read(blob); err == nil {
			return data, nil
		}
		return other(blob)
	}
}
