// Package httpd is the HTTP plumbing that the relay's routes share: handlers that
// return errors ([Responder]), rate limits, time-outs and the listener.
package httpd

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"relayd/internal/pages"
	"relayd/internal/relay/content"
	"relayd/internal/relay/store"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

// A Handler returns an error only if it has written nothing.
type Handler func(http.ResponseWriter, *http.Request) error

// A Responder is the one place where errors become responses. A client is told
// what it can act on; any other cause goes to the log alone.
type Responder struct {
	log       *slog.Logger
	sometimes rate.Sometimes
	// OnRefusal, if set before use, is told of each error response.
	OnRefusal func(*api.Error)
}

// NewResponder returns a responder that logs at most a line a second.
func NewResponder(log *slog.Logger) *Responder {
	return &Responder{log: log, sometimes: rate.Sometimes{First: 10, Interval: time.Second}}
}

// Handle adapts h to net/http.
func (rs *Responder) Handle(h Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := h(w, r); err != nil {
			rs.Refuse(w, r, err)
		}
	}
}

// Route serves one method at a path of mux, and refuses the others there. A GET
// route is public: any origin may read it.
func (rs *Responder) Route(mux *http.ServeMux, method, path string, h Handler) {
	mux.Handle(path, rs.Handle(func(w http.ResponseWriter, r *http.Request) error {
		if method == http.MethodGet {
			w.Header().Set("Access-Control-Allow-Origin", "*")
			return ReadOnly(w, r, h)
		}
		if r.Method != method {
			return badMethod(w, method)
		}
		return h(w, r)
	}))
}

// ReadOnly calls h for GET and HEAD, answers a preflight, and refuses the rest.
func ReadOnly(w http.ResponseWriter, r *http.Request, h Handler) error {
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		return h(w, r)
	case http.MethodOptions:
		pages.Preflight(w)
		return nil
	}
	return badMethod(w, "GET, HEAD, OPTIONS")
}

func badMethod(w http.ResponseWriter, allowed string) error {
	w.Header().Set("Allow", allowed)
	return api.Errorf(api.BadMethod, "This address takes only %s.", allowed)
}

// NotFound is the handler of every path that has no other.
func NotFound(http.ResponseWriter, *http.Request) error {
	return api.Errorf(api.NotFound, "There is nothing at this address. A site's address is a slash and its key, as in /z6Mk….")
}

// Refuse answers with err: as a page to a browser, and otherwise as JSON.
func (rs *Responder) Refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal := Explain(err)
	if refusal.Code == api.Internal || refusal.Code == api.StoreFull || errors.Is(err, store.ErrDamaged) {
		rs.sometimes.Do(func() { rs.log.Error("request failed", "method", r.Method, "route", r.Pattern, "cause", err) })
	}
	if rs.OnRefusal != nil {
		rs.OnRefusal(refusal)
	}
	h := w.Header()
	if refusal.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		h.Set("Connection", "close") // Otherwise net/http reads the rest of the body before it answers.
	}
	h.Set("Cache-Control", "no-cache")
	if strings.Contains(r.Header.Get("Accept"), "text/html") {
		writeErrorPage(w, refusal)
		return
	}
	writeJSON(w, refusal.Status, refusal)
}

// Explain is what a client is told of err.
func Explain(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	// Damage comes first: its cause is often one of the errors below.
	case is(content.ErrDamaged, store.ErrDamaged):
		return api.Errorf(api.Damaged, "What this relay has stored fails verification, so it is not served. Publishing it again repairs it.")
	case is(site.ErrTooLarge, card.ErrTooLarge):
		return api.Errorf(api.TooLarge, "Refused: %v. Send less, or ask the operator about the limit.", err)
	case is(did.ErrSignature):
		return api.Errorf(api.BadSignature, "Refused: %v.", err)
	case is(canon.ErrMalformed, signed.ErrInvalid, did.ErrMalformed):
		return api.Errorf(api.Malformed, "Refused: %v.", err)
	case is(store.ErrRollback):
		return api.Errorf(api.Rollback, "Refused: %v. Sign it again with a greater ts.", err)
	case is(store.ErrFull):
		return api.Errorf(api.StoreFull, "Nothing was stored: %v. Try later, or tell the operator.", err)
	case is(content.ErrBlocked):
		return api.Errorf(api.NotAllowed, "Refused: %v. Use another relay.", err)
	case is(content.ErrBusy, content.ErrChanged, context.Canceled, context.DeadlineExceeded):
		return api.Errorf(api.Busy, "The relay is busy. Try again in a moment.").Retry(2 * time.Second)
	case is(os.ErrDeadlineExceeded):
		return api.Errorf(api.Timeout, "The request arrived too slowly. Try again on a faster connection.")
	}
	return api.Errorf(api.Internal, "The relay failed. Its log has the cause; try again, or tell the operator.")
}

// JSON answers 200 with v. It returns nil, for a [Handler] to end with.
func JSON(w http.ResponseWriter, v any) error {
	writeJSON(w, http.StatusOK, v)
	return nil
}

// SetJSONHeaders is for a response that writes its own JSON.
func SetJSONHeaders(h http.Header) {
	h["Content-Type"], h["X-Content-Type-Options"] = jsonType, noSniff
}

var jsonType, noSniff = []string{"application/json"}, []string{"nosniff"}

func writeJSON(w http.ResponseWriter, status int, v any) {
	SetJSONHeaders(w.Header())
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, v, jsontext.AllowInvalidUTF8(true)) // The client has left.
}
