package pages_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"relayd/internal/pages"
	"relayd/internal/testkit/wiretest"
)

func TestHandlerNamesTheMethodsThatItTakes(t *testing.T) {
	v, w := wiretest.Site(t, wiretest.Key("author"), 1, "index.html", "hello"), httptest.NewRecorder()
	pages.Server{DID: v.DID(), Listing: v.Listing(), Read: v.ReadBlob}.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/"+v.DID().ZKey()+"/", nil))
	if w.Code != http.StatusMethodNotAllowed || w.Header().Get("Allow") != "GET, HEAD, OPTIONS" {
		t.Errorf("status %d, %v", w.Code, w.Header())
	}
}
