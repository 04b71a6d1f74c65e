package site

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// BlobSize is the length of every blob of a file but the last.
const BlobSize = 1 << 20

// ErrWrongBlob is wrapped when bytes are not the blob that they should be.
var ErrWrongBlob = errors.New("wrong blob")

// A Hash is the SHA-256 of a blob. Its text is lower-case hex.
type Hash [sha256.Size]byte

// HashOf hashes a blob.
func HashOf(data []byte) Hash { return sha256.Sum256(data) }

// ParseHash reads what [Hash.String] writes, and no other spelling.
func ParseHash(text string) (Hash, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size || Hash(raw).String() != text {
		return Hash{}, fmt.Errorf("%.80q is not a SHA-256 in lower-case hex", text)
	}
	return Hash(raw), nil
}

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText is [Hash.String].
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText is [ParseHash].
func (h *Hash) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHash(string(text))
	return err
}

// A Blob names one piece of a file.
type Blob struct {
	Hash Hash
	Size int
}

// Check reports whether data is this blob.
func (b Blob) Check(data []byte) error {
	if len(data) != b.Size {
		return fmt.Errorf("%w: %s should have %d bytes, not %d", ErrWrongBlob, b.Hash, b.Size, len(data))
	}
	if HashOf(data) != b.Hash {
		return fmt.Errorf("%w: the bytes given for %s have another hash", ErrWrongBlob, b.Hash)
	}
	return nil
}

// A BlobReader returns a blob's bytes, which have passed [Blob.Check]. The
// caller must not change them. This package does not keep them past its next
// call of the reader.
type BlobReader func(Blob) ([]byte, error)

// A FileRef names a file by its blobs. Its JSON is [SIZE, HASH…].
type FileRef struct {
	Size   int64
	Hashes []Hash
}

// RefOf cuts a file into blobs.
func RefOf(body []byte) FileRef {
	ref := FileRef{Size: int64(len(body))}
	for data := range slices.Chunk(body, BlobSize) {
		ref.Hashes = append(ref.Hashes, HashOf(data))
	}
	return ref
}

// Blob returns the blob that starts at byte i × [BlobSize].
func (f FileRef) Blob(i int) Blob {
	return Blob{Hash: f.Hashes[i], Size: int(min(BlobSize, f.Size-int64(i)*BlobSize))}
}

// Blobs yields the file's blobs in order.
func (f FileRef) Blobs() iter.Seq[Blob] {
	return func(yield func(Blob) bool) {
		for i := range f.Hashes {
			if !yield(f.Blob(i)) {
				return
			}
		}
	}
}

// Equal reports whether two files have the same bytes.
func (f FileRef) Equal(other FileRef) bool {
	return f.Size == other.Size && slices.Equal(f.Hashes, other.Hashes)
}

// Copy writes the file to w, one blob at a time.
func (f FileRef) Copy(w io.Writer, read BlobReader) error {
	for blob := range f.Blobs() {
		data, err := read(blob)
		if err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// IsText reports whether the whole file is valid UTF-8. It stops reading at the
// first blob that shows that it is not.
func (f FileRef) IsText(read BlobReader) (bool, error) {
	var unfinished []byte
	for blob := range f.Blobs() {
		data, err := read(blob)
		if err != nil {
			return false, err
		}
		if len(unfinished) > 0 {
			data = append(unfinished, data...)
		}
		whole := wholeCharacters(data)
		if !utf8.Valid(data[:whole]) {
			return false, nil
		}
		unfinished = slices.Clone(data[whole:])
	}
	return len(unfinished) == 0, nil
}

// wholeCharacters is the length of data without a last character that is cut short.
func wholeCharacters(data []byte) int {
	for i := len(data) - 1; i >= max(0, len(data)-utf8.UTFMax); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

// MarshalJSON writes [SIZE, HASH…].
func (f FileRef) MarshalJSON() ([]byte, error) {
	out := strconv.AppendInt([]byte{'['}, f.Size, 10)
	for _, h := range f.Hashes {
		out = append(hex.AppendEncode(append(out, `,"`...), h[:]), '"')
	}
	return append(out, ']'), nil
}

// UnmarshalJSONFrom reads [SIZE, HASH…], with as many hashes as the size needs.
func (f *FileRef) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	shape := errors.New("a file must be [SIZE, HASH…], with SIZE a whole number of bytes")
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '[' {
		return shape
	}
	literal, err := dec.ReadValue()
	if err != nil {
		return shape
	}
	size, err := strconv.ParseUint(string(literal), 10, 53)
	if err != nil {
		return shape
	}
	*f = FileRef{Size: int64(size)}
	for dec.PeekKind() == '"' {
		text, err := dec.ReadToken()
		if err != nil {
			return err
		}
		hash, err := ParseHash(text.String())
		if err != nil {
			return err
		}
		f.Hashes = append(f.Hashes, hash)
	}
	if end, err := dec.ReadToken(); err != nil || end.Kind() != ']' {
		return shape
	}
	if want := (f.Size + BlobSize - 1) / BlobSize; int64(len(f.Hashes)) != want {
		return fmt.Errorf("a file of %d bytes has %d hashes, not %d", f.Size, want, len(f.Hashes))
	}
	return nil
}
