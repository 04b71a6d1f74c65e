package pages_test

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"relayd/internal/pages"
	"relayd/internal/testkit"
)

func TestScripts(t *testing.T) {
	server := httptest.NewServer(pages.Scripts())
	defer server.Close()
	url := server.URL + pages.PolyfillPath

	plain := testkit.Get(t, url).Want(t, http.StatusOK)
	if plain.Body != pages.Polyfill() {
		t.Error("the body is not the polyfill")
	}
	for name, want := range map[string]string{
		"Content-Type": "text/javascript; charset=utf-8", "Cache-Control": "public, max-age=3600",
		"Access-Control-Allow-Origin": "*", "Vary": "Accept-Encoding",
	} {
		if got := plain.Header.Get(name); got != want {
			t.Errorf("%s: %q", name, got)
		}
	}

	packed := testkit.Get(t, url, "Accept-Encoding", "gzip").Want(t, http.StatusOK)
	reader, err := gzip.NewReader(strings.NewReader(packed.Body))
	testkit.Must(t, err)
	if body, err := io.ReadAll(reader); err != nil || string(body) != plain.Body || packed.Header.Get("Etag") == plain.Header.Get("Etag") {
		t.Errorf("the gzip form differs, or shares its ETag: %v", err)
	}

	testkit.Get(t, url, "If-None-Match", plain.Header.Get("Etag")).Want(t, http.StatusNotModified)
	testkit.HTTP(t, http.MethodOptions, url, nil).Want(t, http.StatusNoContent)
	testkit.HTTP(t, http.MethodPost, url, nil).Want(t, http.StatusMethodNotAllowed)
	testkit.Get(t, server.URL+pages.ScriptPrefix+"README.md").Want(t, http.StatusNotFound)

	if shim := testkit.Get(t, server.URL+pages.ShimPath); pages.HasShim() {
		shim.Want(t, http.StatusOK)
	} else if !strings.Contains(shim.Want(t, http.StatusNotFound).Body, "scripts/build") {
		t.Errorf("a missing shim is answered with %q", shim.Body)
	}
}
