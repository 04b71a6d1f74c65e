package httpd

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/pipetest"
)

const unfinishedBody = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\na"

// begin opens a connection, sends text and ignores any answer.
func begin(port pipetest.Listener, text string) {
	conn := port.Dial()
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	_, _ = io.WriteString(conn, text) // It may have been displaced already.
	synctest.Wait()
}

func TestANewcomerDisplacesTheConnectionIdleLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := serve(t, 2, nil)
		oldest, second, newcomer := port.Dial(), port.Dial(), port.Dial()
		synctest.Wait()
		if _, err := oldest.Write([]byte("G")); err == nil {
			t.Error("the oldest is still open")
		}
		if a, b := upload(t, second, 0, 1), upload(t, newcomer, 0, 1); a != http.StatusOK || b != http.StatusOK {
			t.Errorf("the others got %d and %d", a, b)
		}
	})
}

func TestALongUploadOutlastsAFlood(t *testing.T) {
	for name, flood := range map[string]struct {
		text string
		gap  time.Duration
	}{
		"silent":            {"", 10 * time.Millisecond},
		"unfinished header": {"GET / HTTP/1.1\r\nHo", 10 * time.Millisecond},
		"kept alive":        {"GET / HTTP/1.1\r\nHost: a\r\n\r\n", 10 * time.Millisecond},
		"unfinished body":   {unfinishedBody, 150 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				port, status := serve(t, 16, NewBudget(1<<20)), make(chan int, 1)
				go func() {
					defer close(status)
					status <- upload(t, port.Dial(), 5*minBodyRate, minBodyRate)
				}()
				for began := time.Now(); time.Since(began) < 6*time.Second; {
					time.Sleep(flood.gap)
					begin(port, flood.text)
				}
				if got := <-status; got != http.StatusOK {
					t.Errorf("the upload got %d", got)
				}
			})
		})
	}
}

func TestStalledRequestsDoNotShutNewcomersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := serve(t, 32, nil)
		for range 32 {
			begin(port, unfinishedBody)
		}
		newcomer := port.Dial()
		for range 3 {
			begin(port, "")
		}
		if status := upload(t, newcomer, 0, 1); status != http.StatusOK {
			t.Errorf("the newcomer got %d", status)
		}
	})
}

func TestARequestOverTLSOutlastsIdleConnections(t *testing.T) {
	for _, major := range []int{1, 2} {
		arrived, finish := make(chan struct{}), make(chan struct{})
		server := httptest.NewUnstartedServer(nil)
		server.Config = NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			close(arrived)
			<-finish
		}), slog.New(slog.DiscardHandler))
		server.Listener, server.EnableHTTP2 = Listener{server.Listener, &ConnLimit{Max: 16}}, major == 2
		server.StartTLS()
		defer server.Close()
		client := server.Client()
		config := client.Transport.(*http.Transport).TLSClientConfig.Clone()
		go func() {
			defer close(finish)
			<-arrived
			for range 40 {
				idle, err := tls.Dial("tcp", server.Listener.Addr().String(), config)
				if err != nil {
					t.Error(err)
					return
				}
				defer idle.Close()
			}
		}()
		resp, err := client.Get(server.URL)
		testkit.Must(t, err)
		_ = resp.Body.Close()
		if resp.ProtoMajor != major {
			t.Errorf("HTTP/%d was served as %s", major, resp.Proto)
		}
	}
}
