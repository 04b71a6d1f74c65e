package httpd

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/pipetest"
)

// servePages takes every path but /other for a page.
func servePages(t *testing.T, connections int, h http.HandlerFunc) (*PageServer, pipetest.Listener) {
	port := make(pipetest.Listener)
	server := NewPageServer(h, func(r *http.Request) bool { return r.URL.Path != "/other" }, slog.New(slog.DiscardHandler))
	go func() { _ = server.Serve(Listener{port, &ConnLimit{Max: connections}}) }()
	t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(time.Hour) // Handlers end.
	})
	return server, port
}

// sleepy answers "ok" after the time that the query gives.
func sleepy(w http.ResponseWriter, r *http.Request) {
	wait, _ := time.ParseDuration(r.URL.RawQuery)
	select {
	case <-time.After(wait):
		_, _ = io.WriteString(w, "ok")
	case <-r.Context().Done():
	}
}

func ask(conn net.Conn, target string) {
	_, _ = io.WriteString(conn, "GET "+target+" HTTP/1.1\r\nHost: a\r\n\r\n") // Reading the answer fails too.
}

func answerOn(conn net.Conn) (string, error) {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func wantOK(t *testing.T, conn net.Conn) {
	t.Helper()
	if body, err := answerOn(conn); body != "ok" || err != nil {
		t.Fatalf("got %q, %v", body, err)
	}
}

func TestThePageLoopKeepsTheTimeOuts(t *testing.T) {
	const part = "GET / HTTP/1.1\r\nHo"
	for name, c := range map[string]struct {
		pageFirst bool
		wait      time.Duration
		send      string
		closedAt  time.Duration
	}{
		"silent":                        {false, 0, "", headerTimeout},
		"a late start of the first":     {false, 9 * time.Second, part, headerTimeout},
		"idle":                          {true, 0, "", idleTimeout},
		"a late start of a later one":   {true, 70 * time.Second, part, 70*time.Second + headerTimeout},
		"idle after a hand-over":        {true, 70 * time.Second, "GET /other HTTP/1.1\r\nHost: a\r\n\r\n", 70*time.Second + idleTimeout},
		"idle after waiting for a page": {true, 0, "GET /?50s HTTP/1.1\r\nHost: a\r\n\r\n", 50*time.Second + idleTimeout},
		"an answer that is too late":    {true, 0, "GET /?61s HTTP/1.1\r\nHost: a\r\n\r\n", writeGrace + time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, port := servePages(t, 10, sleepy)
			conn, began := port.Dial(), time.Now()
			if c.pageFirst {
				ask(conn, "/")
				wantOK(t, conn)
			}
			if time.Sleep(c.wait); c.send != "" {
				_, _ = io.WriteString(conn, c.send)
			}
			_, _ = io.Copy(io.Discard, conn)
			if took := time.Since(began); took != c.closedAt {
				t.Errorf("%s: closed after %s, want %s", name, took, c.closedAt)
			}
		})
	}
}

func TestAPageThatWaitsLearnsThatItsClientLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan error, 1)
		_, port := servePages(t, 10, func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
			defer cancel()
			<-ctx.Done()
			ended <- ctx.Err()
		})
		conn := port.Dial()
		ask(conn, "/")
		time.Sleep(20 * time.Second)
		testkit.Must(t, conn.Close())
		if err := <-ended; err != context.Canceled { //nolint:errorlint // Err returns that very value.
			t.Errorf("the wait ended with %v", err)
		}
	})
}

func TestARequestThatArrivesDuringAWaitIsAnsweredNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, port := servePages(t, 10, sleepy)
		conn := port.Dial()
		ask(conn, "/?5s")
		ask(conn, "/")
		wantOK(t, conn)
		wantOK(t, conn)
	})
}

func TestAPageThatFailsHalfWayCutsItsConnection(t *testing.T) {
	for name, fail := range map[string]func(){"abort": func() { panic(http.ErrAbortHandler) }, "bug": func() { panic("bug") }, "return": func() {}} {
		synctest.Test(t, func(t *testing.T) {
			_, port := servePages(t, 10, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", "4")
				_, _ = io.WriteString(w, "ha")
				fail()
			})
			conn, began := port.Dial(), time.Now()
			ask(conn, "/")
			if body, err := answerOn(conn); body != "ha" || err == nil || time.Since(began) > 0 {
				t.Errorf("%s: %q and %v, after %s", name, body, err, time.Since(began))
			}
		})
	}
}

func TestAShutdownFinishesPagesAndClosesIdleConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, port := servePages(t, 10, sleepy)
		idle, busy, began := port.Dial(), port.Dial(), time.Now()
		ask(busy, "/?5s")
		synctest.Wait()
		stopped := make(chan error)
		go func() { stopped <- server.Shutdown(t.Context()) }()
		if _, err := answerOn(idle); err == nil || time.Since(began) > 0 {
			t.Errorf("the idle connection: %v, after %s", err, time.Since(began))
		}
		wantOK(t, busy)
		if err := <-stopped; err != nil || time.Since(began) != 5*time.Second {
			t.Errorf("the shutdown: %v, after %s", err, time.Since(began))
		}
	})
}

func TestAtTheCapAPageInProgressOutlastsIdleConnections(t *testing.T) {
	for _, target := range []string{"/?5s", "/other?5s"} {
		synctest.Test(t, func(t *testing.T) {
			_, port := servePages(t, 4, sleepy)
			busy := port.Dial()
			ask(busy, target)
			for range 20 {
				synctest.Wait()
				conn := port.Dial()
				ask(conn, "/")
				wantOK(t, conn)
			}
			wantOK(t, busy)
		})
	}
}

func TestAHeaderValueCannotStartAnotherLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, port := servePages(t, 10, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Location", r.URL.Path) })
		conn := port.Dial()
		for _, target := range []string{"/a", "/a%0d%0aSet-Cookie:x"} {
			ask(conn, target)
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			testkit.Must(t, err)
			if _ = resp.Body.Close(); resp.Header.Get("Set-Cookie") != "" || strings.Contains(target, "Cookie") != strings.Contains(resp.Header.Get("Location"), "Cookie") {
				t.Errorf("%s gave %v", target, resp.Header)
			}
		}
	})
}
