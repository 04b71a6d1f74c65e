// Package admin is the Unix socket by which the operator's commands reach a
// running relay. An [Op] is one typed call; [Operations] are those on the store.
//
// Whoever can open the socket is the operator: it is in the data folder, and
// open to its owner alone.
package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/silence"
)

const (
	socketName = "admin.sock"
	// maxSocketPath is the least that any of our systems allows.
	maxSocketPath = 103
	// maxRequestBytes bounds a call's argument.
	maxRequestBytes = 1 << 20
	// maxSilence is how long a relay that still answers may work on one call. It
	// leaves time to compact a full database on an SD card.
	maxSilence = 30 * time.Minute
)

// ErrNotRunning means that no relay is serving from a data folder.
var ErrNotRunning = errors.New("no relay is running")

// ErrNoAnswer means that a relay holds the socket and does not answer on it.
var ErrNoAnswer = errors.New("the relay does not answer")

// SocketPath is the socket of the relay in dir.
func SocketPath(dir string) string { return filepath.Join(dir, socketName) }

// withSocketPath calls f with a name for the socket that fits a socket address.
// On Linux a deep folder is reached through its descriptor.
func withSocketPath(dir string, f func(path string) error) error {
	if path := SocketPath(dir); len(path) <= maxSocketPath {
		return f(path)
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%s is too long a path for a socket; choose a shorter --data", SocketPath(dir))
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return f(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName))
}

// Listen opens the socket. The caller holds the store open, so any socket that
// is there belongs to a relay that has died.
func Listen(dir string) (l net.Listener, err error) {
	_ = os.Remove(SocketPath(dir))
	err = withSocketPath(dir, func(path string) error {
		unix, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return err
		}
		unix.SetUnlinkOnClose(path == SocketPath(dir))
		l = unix
		return os.Chmod(path, 0o600)
	})
	if err != nil {
		return nil, fmt.Errorf("the admin socket: %w", err)
	}
	return l, nil
}

// Client returns an HTTP client that reaches the relay in dir, whatever host a
// URL names. A request fails after 10 s if the relay has stopped answering.
func Client(dir string) *http.Client {
	dial := func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		err = withSocketPath(dir, func(path string) (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
			return err
		})
		switch {
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("%s belongs to another user; run this with sudo", dir)
		case errors.Is(err, syscall.EAGAIN): // The relay has let its queue of connections fill.
			return nil, silence.ErrNoAnswer
		case err != nil:
			return nil, fmt.Errorf("%w in %s; start it, or name its folder with --data", ErrNotRunning, dir)
		}
		return conn, nil
	}
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true}
	// Any version of the relay answers this at once, with a 404.
	probe := func(ctx context.Context) bool {
		req, _ := http.NewRequestWithContext(ctx, http.MethodHead, "http://relayd/", nil) // The URL is valid.
		resp, err := transport.RoundTrip(req)
		if err == nil {
			resp.Body.Close()
		}
		return err == nil
	}
	return &http.Client{Transport: silence.Watch{Transport: transport, Probe: probe, Limit: maxSilence}}
}

// explainSilence gives the cause and the next step if err is a relay's silence.
func explainSilence(dir string, err error) error {
	if !errors.Is(err, silence.ErrNoAnswer) {
		return err
	}
	return fmt.Errorf("%w in %s (%w). Its process may be suspended or stuck, so restart it; for the service, `sudo systemctl restart relayd`",
		ErrNoAnswer, dir, silence.ErrNoAnswer)
}

// An Op is a call by name, with the types of its argument and result.
type Op[In, Out any] string

// None is the argument or result of a call that has none.
type None struct{}

// Handle serves the call on mux. An error's text reaches the operator.
func (op Op[In, Out]) Handle(mux *http.ServeMux, f func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST /"+string(op), func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxRequestBytes), &in)
		if err == nil {
			out, err = f(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.MarshalWrite(w, out, jsontext.AllowInvalidUTF8(true)) // The operator has left.
	})
}

// Call makes the call on the relay in dir. It returns [ErrNotRunning] if there
// is none, and [ErrNoAnswer] if it is suspended or stuck.
func (op Op[In, Out]) Call(ctx context.Context, dir string, in In) (out Out, err error) {
	raw, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	body, err := post(ctx, dir, string(op), raw)
	if err != nil {
		return out, err
	}
	defer body.Close()
	err = json.UnmarshalRead(body, &out)
	return out, explainSilence(dir, err)
}

func post(ctx context.Context, dir, name string, argument []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://relayd/"+name, bytes.NewReader(argument))
	if err != nil {
		return nil, err
	}
	resp, err := Client(dir).Do(req)
	if err != nil {
		return nil, explainSilence(dir, errors.Unwrap(err)) // The URL is made up, so leave it out.
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("the running relay does not know %q; restart it after an upgrade", name)
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxRequestBytes))
	return nil, errors.Join(errors.New(strings.TrimSpace(string(text))), err)
}
