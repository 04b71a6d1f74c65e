package client_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"relayd/internal/agent/client"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// The relay asks for a blob, and has stopped waiting for it by the time that it comes.
func TestAnUploadThatTheMeshFinishesFirstHasSucceeded(t *testing.T) {
	m, blobs := wiretest.Manifest(t, did.NewKey(), 7, site.Index, "hello")
	for _, finished := range []bool{true, false} {
		var sent atomic.Bool
		relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			switch {
			case r.URL.Path != "/site":
				sent.Store(true)
				http.Error(w, `{"error":"not_found","message":"Nothing waits."}`, http.StatusNotFound)
			case !sent.Load():
				http.Error(w, fmt.Sprintf(`{"error":"missing_blobs","message":"Send it.","missing":["%s"]}`, m.Listing().Blobs()[0].Hash), http.StatusConflict)
			case finished:
				fmt.Fprintf(w, `{"did":%q,"ts":7}`, m.DID())
			default:
				http.Error(w, `{"error":"rollback","message":"There is a later one."}`, http.StatusBadRequest)
			}
		}))
		upload := client.Upload{Relay: client.New(true).Relay(relay.URL), Limits: site.Limits{Total: 1 << 20}}
		if err := upload.Send(t.Context(), m, blobs.Read); (finished && err != nil) || (!finished && !errors.Is(err, client.ErrUploadReplaced)) {
			t.Errorf("finished by the mesh: %t; got %v", finished, err)
		}
		relay.Close()
	}
}
