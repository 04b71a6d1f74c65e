package httpd

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/pipetest"
	"relayd/internal/testkit/wiretest"
)

func TestJoinedHTTP2AnswersArriveWholeAndGiveTheirBuffersBack(t *testing.T) {
	certificates, noise := pipetest.Certificates(), wiretest.Noise("body", 200<<10)
	synctest.Test(t, func(t *testing.T) {
		port, budget := make(pipetest.Listener), heldBudget.left.Load()
		server := NewPageServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			size, _ := strconv.Atoi(r.URL.RawQuery)
			w.Header().Set("Content-Length", r.URL.RawQuery)
			Send(w, r, http.StatusOK, []byte(noise[:size]))
		}), func(*http.Request) bool { return true }, slog.New(slog.DiscardHandler))
		go func() {
			_ = server.Serve(tls.NewListener(Listener{port, &ConnLimit{Max: 100}}, &tls.Config{Certificates: certificates, NextProtos: []string{"h2"}}))
		}()
		transport := &http.Transport{
			DialContext:     func(context.Context, string, string) (net.Conn, error) { return port.Dial(), nil },
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true, MaxConnsPerHost: 1,
		}
		var requests sync.WaitGroup
		for _, size := range []int{0, 1, 6 << 10, 16 << 10, heldBytes - 1, heldBytes + 1, len(noise)} {
			requests.Go(func() {
				resp, err := (&http.Client{Transport: transport}).Get("https://a/?" + strconv.Itoa(size))
				if err != nil {
					t.Error(err)
					return
				}
				defer resp.Body.Close()
				var body strings.Builder
				if _, err := io.Copy(&body, resp.Body); err != nil || resp.ProtoMajor != 2 || body.String() != noise[:size] {
					t.Errorf("%d bytes came wrongly over %s: %v", size, resp.Proto, err)
				}
			})
		}
		requests.Wait()
		testkit.Must(t, server.Close())
		if time.Sleep(time.Minute); heldBudget.left.Load() != budget {
			t.Errorf("the budget went from %d to %d", budget, heldBudget.left.Load())
		}
	})
}
