package silence_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"relayd/internal/silence"
)

const never = 1000 * time.Hour

// A server runs on the test's own clock.
type server struct {
	// readEvery, answerAfter and sendEvery are its pauses: before each byte of the
	// request, before the response, and before each of the response's ten bytes.
	readEvery, answerAfter, sendEvery time.Duration
	// stopsAfter is when it stops answering the probe.
	stopsAfter time.Duration
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

type slowReader struct {
	ctx   context.Context
	every time.Duration
	io.Reader
}

func (r slowReader) Read(p []byte) (int, error) {
	if err := sleep(r.ctx, r.every); err != nil {
		return 0, err
	}
	return r.Reader.Read(p[:1])
}

func (s server) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if _, err := io.ReadAll(slowReader{ctx, s.readEvery, req.Body}); err != nil {
		return nil, err
	}
	if err := sleep(ctx, s.answerAfter); err != nil {
		return nil, err
	}
	return &http.Response{Body: io.NopCloser(slowReader{ctx, s.sendEvery, strings.NewReader("0123456789")})}, nil
}

func TestASilentServerIsGivenUpAndABusyOneIsNot(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		server   server
		expected time.Duration
		// fails is a part of the error, or empty.
		fails    string
		took     time.Duration
		progress bool
	}{
		"quick":                  {server: server{stopsAfter: never}},
		"stopped":                {server: server{answerAfter: never}, fails: "no answer for 10 s", took: 10 * s},
		"stopped in the upload":  {server: server{readEvery: never}, fails: "no answer", took: 10 * s},
		"stopped in the body":    {server: server{sendEvery: never}, fails: "no answer", took: 10 * s},
		"stopped in a long poll": {server: server{answerAfter: never}, expected: 25 * s, fails: "no answer", took: 35 * s},
		"stopped while busy":     {server: server{answerAfter: never, stopsAfter: 29 * s}, fails: "no answer", took: 37 * s, progress: true},
		"a long poll":            {server: server{answerAfter: 25 * s}, expected: 25 * s, took: 25 * s},
		"busy":                   {server: server{answerAfter: 50 * s, stopsAfter: never}, took: 50 * s, progress: true},
		"busy for ever":          {server: server{answerAfter: never, stopsAfter: never}, fails: "sent nothing for 1m", took: 60 * s, progress: true},
		"a download on a link too full for the probe": {server: server{sendEvery: 9 * s}, took: 99 * s, progress: true},
		"a slow upload": {server: server{readEvery: 2 * s}, took: 22 * s},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, reports := time.Now(), make(chan silence.Progress, 100)
				watch := silence.Watch{Transport: c.server, Expected: c.expected, Limit: time.Minute, Probe: func(ctx context.Context) bool {
					return time.Since(start) < c.server.stopsAfter || sleep(ctx, never) == nil
				}}
				ctx := silence.WithProgress(t.Context(), func(p silence.Progress) { reports <- p })
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://server/", strings.NewReader("0123456789"))
				resp, err := watch.RoundTrip(req)
				if err == nil {
					_, err = io.ReadAll(resp.Body)
					err = errors.Join(err, resp.Body.Close())
				}
				if (err == nil) != (c.fails == "") || (err != nil && !strings.Contains(err.Error(), c.fails)) {
					t.Errorf("got %v, want %q", err, c.fails)
				}
				if took := time.Since(start); took < c.took || took > c.took+s {
					t.Errorf("it took %s, want %s", took, c.took)
				}
				if (len(reports) > 0) != c.progress {
					t.Errorf("there were %d reports of progress", len(reports))
				}
			})
		})
	}
}
