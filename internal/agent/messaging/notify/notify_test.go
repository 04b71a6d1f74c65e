package notify

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"relayd/internal/testkit"
)

func TestAFloodGivesOneNoticeAndHidesNoContact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		n, posted := New(Options{}, "shop", nil, slog.New(slog.DiscardHandler)), make(chan News, 100)
		go n.run(ctx, func(_ context.Context, news News) error { //nolint:unparam // The type is that of a post, which may fail.
			posted <- news
			return nil
		})
		want := func(notices ...News) {
			t.Helper()
			synctest.Wait()
			var got []News
			for len(posted) > 0 {
				got = append(got, <-posted)
			}
			if !slices.Equal(got, notices) {
				t.Fatalf("got %+v, want %+v", got, notices)
			}
		}
		for i := range 1000 {
			if n.Add(News{Strangers: 1}, false); i == 500 {
				n.Add(News{Messages: 1}, true)
			}
			time.Sleep(3 * time.Second)
		}
		want(News{Strangers: 1}, News{Messages: 1})
		time.Sleep(time.Hour)
		want(News{Strangers: 999})
	})
}

func TestANoticeHasNoTextUnlessAsked(t *testing.T) {
	var request *http.Request
	var body []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request = r
		if body, _ = io.ReadAll(r.Body); r.URL.Path != "/topic" {
			http.Redirect(w, r, "/topic", http.StatusMovedPermanently)
		}
	}))
	defer server.Close()
	post := func(o Options) error {
		o.URL = cmp.Or(o.URL, server.URL+"/topic")
		n := New(o, "caf\u00e9", func() string { return "https://relay.example/_relayd/inbox" }, nil)
		return n.post(t.Context(), News{Messages: 2, Strangers: 1, Sender: "Ana", Text: "two\nlines"})
	}
	const summary = "2 new messages.\n1 new stranger waits for your approval."
	testkit.Must(t, post(Options{}))
	if string(body) != summary || request.Header.Get("Title") != "=?UTF-8?b?cmVsYXlkOiBjYWbDqQ==?=" || !strings.HasSuffix(request.Header.Get("Click"), "/inbox") {
		t.Errorf("got %q with %v", body, request.Header)
	}
	if testkit.Must(t, post(Options{WithText: true})); string(body) != summary+"\nFrom Ana: two\\nlines" {
		t.Errorf("got %q", body)
	}
	if testkit.Must(t, post(Options{JSON: true})); !strings.Contains(string(body), `"messages":2,"strangers":1`) || strings.Contains(string(body), "Ana") {
		t.Errorf("got %s", body)
	}
	testkit.Refused(t, post(Options{URL: server.URL + "/moved"}), "301")
	if err := post(Options{URL: "http://" + testkit.FreeAddr(t) + "/secret-topic"}); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
