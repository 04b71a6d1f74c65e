// Package door is a running agent's own HTTP address. It serves the card, and takes
// signed JSON-RPC requests directly, with no relay. Start at [Door.Serve].
package door

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"relayd/internal/agent/account"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/program"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
)

// The door's limits. Past them a sender falls back on the mailbox.
const (
	maxConnections            = 64
	requestRate, requestBurst = 20, 200
	readTimeout               = 15 * time.Second
	// replyWait is how long a caller is kept waiting for the program's reply.
	// A later one is sent as mail.
	replyWait = 10 * time.Second
)

// A Door answers for one account.
type Door struct {
	Account *account.Account
	Inbox   *inbox.Inbox
	Changes *changes.Feed
	// Runner, if any, gives the replies that a caller waits for.
	Runner *program.Runner
	Log    *slog.Logger
}

// Handler answers the door's requests.
func (d *Door) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+card.WellKnownPath, d.serveCard((*card.Verified).Bare))
	mux.Handle("GET "+card.WellKnownLegacyPath, d.serveCard((*card.Verified).Bare))
	mux.Handle("GET "+card.WellKnownSignedPath, d.serveCard((*card.Verified).Bytes))
	// A proxy in front may give the door any path.
	mux.HandleFunc("POST /", d.serveCall)
	limiter := rate.NewLimiter(requestRate, requestBurst)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !limiter.Allow() {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "The door is busy. Try again later.", http.StatusTooManyRequests)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// Serve answers on listener until ctx ends.
func (d *Door) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:     d.Handler(),
		ReadTimeout: readTimeout, WriteTimeout: 2*readTimeout + replyWait, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(d.Log.Handler(), slog.LevelDebug),
	}
	// An idle connection would hold one of the few places.
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (d *Door) serveCard(form func(*card.Verified) []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		current, err := d.Account.Card()
		if err != nil {
			d.fail(w, err)
			return
		}
		w.Header().Set("Access-Control-Allow-Origin", "*")
		writeJSON(w, form(current))
	}
}

func (d *Door) serveCall(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mail.MaxItemBytes))
	if err != nil {
		http.Error(w, "The request must be whole, and at most 1 MiB.", http.StatusRequestEntityTooLarge)
		return
	}
	frame, refusal := mail.ParseFrame(body)
	if refusal == nil && frame.Method == "" {
		refusal = mail.CodeShape.Err()
	}
	var req inbox.Request
	if refusal == nil {
		req, refusal = d.Inbox.Verify(frame)
	}
	response := mail.Frame{Error: refusal}
	if refusal == nil {
		req.AtDoor = true
		response, err = d.answerCall(r.Context(), req)
	}
	if err == nil && response.Error == nil && response.Result == nil {
		w.WriteHeader(http.StatusNoContent) // A blocked sender gets no answer.
		return
	}
	if response.ID = frame.ID; response.ID == nil {
		response.ID = jsontext.Value("null")
	}
	if err == nil {
		body, err = response.Marshal()
	}
	if err != nil {
		d.fail(w, err)
		return
	}
	writeJSON(w, body)
}

func (d *Door) answerCall(ctx context.Context, req inbox.Request) (mail.Frame, error) {
	var replies <-chan *mail.Message
	if d.Runner != nil {
		// This comes before the message is stored, or the program could answer first.
		var stop func()
		replies, stop = d.Runner.Expect(req.Message)
		defer stop()
	}
	var result inbox.Outcome
	err := d.Account.Update(func(tx *home.Tx) error {
		result = d.Inbox.Receive(tx, req)
		return nil
	})
	if err != nil || result.Silent() {
		return mail.Frame{}, err
	}
	d.Changes.Announce(req.Message.Metadata.From)
	response, err := d.Inbox.Response(req.Message, result)
	switch {
	case err != nil:
	case result.Repeat:
		refusal := mail.CodeStale.Err()
		refusal.Data = response.Result.Metadata.Receipt
		return mail.Frame{Error: refusal}, nil
	case result.Seq != 0 && replies != nil && req.Message.Metadata.ReplyTo == "":
		select {
		case reply := <-replies:
			if reply != nil {
				reply.Role, reply.Metadata.Receipt = mail.RoleAgent, response.Result.Metadata.Receipt
				response.Result = reply
			}
		case <-time.After(replyWait):
		case <-ctx.Done():
		}
	}
	return response, err
}

func (d *Door) fail(w http.ResponseWriter, err error) {
	d.Log.Error("the door cannot answer", "err", err)
	http.Error(w, "The agent cannot answer now. Try again later.", http.StatusInternalServerError)
}

func writeJSON(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(body) // A caller that has left asks again.
}
