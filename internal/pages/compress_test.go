package pages

import (
	"net/http"
	"strings"
	"testing"
)

var acceptEncodings = map[string]bool{
	"gzip": true, "br, GZip ; q=0.5": true, "gzip;q=0": false, "gzip;q=0.000": false, "gzip;": false, "br, notgzip": false, "": false,
}

func TestAcceptsGzip(t *testing.T) {
	for line, want := range acceptEncodings {
		if got := Accepts(http.Header{"Accept-Encoding": {line}}, CodingGzip); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

func FuzzAcceptsGzip(f *testing.F) {
	for line := range acceptEncodings {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if Accepts(http.Header{"Accept-Encoding": {line}}, CodingGzip) && !strings.Contains(strings.ToLower(line), "gzip") {
			t.Errorf("%q does not name gzip", line)
		}
	})
}
