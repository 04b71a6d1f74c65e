package messaging

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"relayd/internal/agent/home"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
)

// The door's limits. Past them a sender falls back on the mailbox.
const (
	maxDoorConnections  = 64
	doorRate, doorBurst = 20, 200
	doorReadTimeout     = 15 * time.Second
	// replyPatience is how long a caller is kept waiting for the program's reply.
	// A later one is sent as mail.
	replyPatience = 10 * time.Second
)

func (d *desk) serveDoor(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.Handle("GET "+card.WellKnownPath, d.serveCard((*card.Verified).Bare))
	mux.Handle("GET "+card.WellKnownLegacyPath, d.serveCard((*card.Verified).Bare))
	mux.Handle("GET "+card.WellKnownSignedPath, d.serveCard((*card.Verified).Bytes))
	// A proxy in front may give the door any path.
	mux.HandleFunc("POST /", d.serveCall)
	limiter := rate.NewLimiter(doorRate, doorBurst)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !limiter.Allow() {
				w.Header().Set("Retry-After", "1")
				http.Error(w, "The door is busy. Try again later.", http.StatusTooManyRequests)
				return
			}
			mux.ServeHTTP(w, r)
		}),
		ReadTimeout: doorReadTimeout, WriteTimeout: 2*doorReadTimeout + replyPatience, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(d.Log.Handler(), slog.LevelDebug),
	}
	// An idle connection would hold one of the few places.
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(netutil.LimitListener(d.Door, maxDoorConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (d *desk) serveCard(form func(*card.Verified) []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		current, err := d.Card()
		if err != nil {
			d.fail(w, err)
			return
		}
		w.Header().Set("Access-Control-Allow-Origin", "*")
		writeJSON(w, form(current))
	}
}

func (d *desk) serveCall(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mail.MaxItemBytes))
	if err != nil {
		http.Error(w, "The request must be whole, and at most 1 MiB.", http.StatusRequestEntityTooLarge)
		return
	}
	frame, refusal := mail.ParseFrame(body)
	if refusal == nil && frame.Method == "" {
		refusal = mail.CodeShape.Err()
	}
	var req request
	if refusal == nil {
		req, refusal = d.verifyRequest(frame)
	}
	response := mail.Frame{Error: refusal}
	if refusal == nil {
		req.atDoor = true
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

func (d *desk) answerCall(ctx context.Context, req request) (mail.Frame, error) {
	// It waits before the message is stored, or the desk could get there first.
	key, replies := home.PeerKey(req.message.Metadata.From, req.message.MessageID), make(chan *mail.Message, 1)
	_, second := d.callers.LoadOrStore(key, replies)
	defer d.callers.CompareAndDelete(key, replies)
	var result outcome
	err := d.Update(func(tx *home.Tx) error {
		result = d.receive(tx, req)
		return nil
	})
	if err != nil || result.silent() {
		return mail.Frame{}, err
	}
	d.stir(req.message.Metadata.From)
	response, err := d.response(req.message, result)
	switch {
	case err != nil:
	case result.repeat:
		refusal := mail.CodeStale.Err()
		refusal.Data = response.Result.Metadata.Receipt
		return mail.Frame{Error: refusal}, nil
	case result.seq != 0 && d.Program != nil && !second && req.message.Metadata.ReplyTo == "":
		select {
		case reply := <-replies:
			if reply != nil {
				reply.Role, reply.Metadata.Receipt = mail.RoleAgent, response.Result.Metadata.Receipt
				response.Result = reply
			}
		case <-time.After(replyPatience):
		case <-ctx.Done():
		}
	}
	return response, err
}

func (d *desk) fail(w http.ResponseWriter, err error) {
	d.Log.Error("the door cannot answer", "err", err)
	http.Error(w, "The agent cannot answer now. Try again later.", http.StatusInternalServerError)
}

func writeJSON(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(body) // A caller that has left asks again.
}
