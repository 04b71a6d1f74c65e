package pages

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// minGzipBytes is the size below which compression saves less than it adds in
// headers.
const minGzipBytes = 256

var gzipWriters = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, 7) // The level is valid.
	return w
}}

// Gzip returns the gzip form of body, or nil if that saves under a tenth.
func Gzip(body []byte) []byte {
	if len(body) < minGzipBytes {
		return nil
	}
	var out bytes.Buffer
	w := gzipWriters.Get().(*gzip.Writer)
	w.Reset(&out)
	_, _ = w.Write(body) // A bytes.Buffer does not fail.
	_ = w.Close()
	w.Reset(nil)
	gzipWriters.Put(w)
	if out.Len() > len(body)/10*9 {
		return nil
	}
	return out.Bytes()
}

// AcceptsGzip reports whether a request's Accept-Encoding names gzip with a
// weight above zero.
func AcceptsGzip(h http.Header) bool {
	for _, line := range h["Accept-Encoding"] {
		for item := range strings.SplitSeq(line, ",") {
			coding, weight, weighted := strings.Cut(item, ";")
			if !strings.EqualFold(strings.TrimSpace(coding), "gzip") {
				continue
			}
			if !weighted {
				return true
			}
			_, number, _ := strings.Cut(weight, "=")
			q, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
			return err == nil && q > 0
		}
	}
	return false
}
