package gateway

import (
	"io"
	"net/http"
	"strings"
	"time"

	"relayd/internal/pages"
	"relayd/internal/relay/content"
	"relayd/internal/relay/httpd"
)

// Header values are shared between responses, which saves their allocation.
var (
	varyEncoding = []string{"Accept-Encoding"}
	gzipEncoding = []string{"gzip"}
	byteRanges   = []string{"bytes"}
)

// serveFile checks the whole of the stored form that the request asks for, and
// only then writes anything. That goes for a HEAD, a range and a 304 too.
func serveFile(w http.ResponseWriter, r *http.Request, f *content.File, status int) error {
	ranged := status == http.StatusOK && len(r.Header["Range"]) > 0
	conditional := status == http.StatusOK && (len(r.Header["If-None-Match"]) > 0 || len(r.Header["If-Match"]) > 0)
	blob := &f.Plain
	if f.Gzip != nil && !ranged && pages.AcceptsGzip(r.Header) {
		blob = f.Gzip
	}
	if !ranged && !conditional && r.Method == http.MethodGet {
		if buf := takeBuffer(blob.Size); buf != nil {
			defer buf.release()
			if err := blob.ReadAll(buf.bytes); err != nil {
				return err
			}
			setFileHeaders(w, f, blob)
			httpd.Send(w, r, status, buf.bytes)
			return nil
		}
	}

	if err := blob.Check(); err != nil {
		return err
	}
	defer httpd.Weigh(r)()
	setFileHeaders(w, f, blob)
	if ranged || conditional {
		serveConditional(w, r, blob)
		return nil
	}
	w.WriteHeader(status)
	if r.Method == http.MethodGet {
		_, err := blob.NewReader().WriteTo(w)
		abortOn(err)
	}
	return nil
}

func setFileHeaders(w http.ResponseWriter, f *content.File, blob *content.Blob) {
	h := w.Header()
	h["Content-Type"], h["Content-Length"], h["Etag"] = f.ContentType, blob.Length, blob.ETag
	if f.Gzip != nil {
		h["Vary"] = varyEncoding
	}
	if blob == f.Gzip {
		h["Content-Encoding"] = gzipEncoding
	} else {
		h["Accept-Ranges"] = byteRanges
	}
	if blob.Size > httpd.FreeBytes {
		httpd.AllowWriting(w, blob.Size)
	}
}

// serveConditional leaves ranges and preconditions to net/http. If a block fails
// its check on the way, the body ends short of its Content-Length.
func serveConditional(w http.ResponseWriter, r *http.Request, blob *content.Blob) {
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range") // Each of many ranges would cost a block; send the file once.
	}
	http.ServeContent(contentWriter{w}, r, "", time.Time{}, blob.NewReader())
}

// A contentWriter is what [http.ServeContent] writes to.
type contentWriter struct{ http.ResponseWriter }

// WriteHeader drops the file's length from a 412, the one answer without the
// file from which ServeContent does not.
func (w contentWriter) WriteHeader(status int) {
	if status == http.StatusPreconditionFailed {
		w.Header().Del("Content-Length")
	}
	w.ResponseWriter.WriteHeader(status)
}

// ReadFrom copies through 4 KiB and not io.Copy's 32, which each of thousands
// of slow readers would hold.
func (w contentWriter) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w.ResponseWriter}, r, make([]byte, 4<<10))
}
