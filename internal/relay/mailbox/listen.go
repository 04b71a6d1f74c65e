package mailbox

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"relayd/internal/relay/httpd"
	"relayd/internal/relay/store"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/did"
)

// maxAckBytes is enough for [api.MaxAckItems] IDs of the greatest length. It is
// also enough to acknowledge one response whose IDs are all JSON escapes.
const maxAckBytes = 256 << 10

func (m *Mailbox) listen(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	id, err := did.ParseTyped(query.Get("did"))
	if err != nil {
		return err
	}
	wait := api.MaxListenWait
	if text := query.Get("wait"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if valid := err == nil && seconds >= 0; !valid {
			return api.Errorf(api.Malformed, `"wait" must be a number of seconds, from 0 to %.f.`, wait.Seconds())
		}
		wait = time.Duration(min(seconds, wait.Seconds()) * float64(time.Second))
	}
	if err := m.authorize(r, id); err != nil {
		return err
	}
	waiting, err := m.await(r.Context(), id, wait)
	if err != nil {
		return err
	}
	return m.writeMail(w, id, waiting)
}

// await returns a DID's mail as soon as there is any, or none after wait.
func (m *Mailbox) await(ctx context.Context, id did.DID, wait time.Duration) ([]store.Waiting, error) {
	arrived, remove := m.listeners.add(id)
	defer remove()
	waiting, err := m.Store.Waiting(id)
	if err != nil || len(waiting) > 0 {
		return waiting, err
	}
	// After a move the card stays hosted, so the old mailbox can be drained.
	if head, err := m.Store.Head(store.Card, id); err == nil && !head.Hosted {
		return nil, noMailbox(id)
	}
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	select {
	case <-arrived:
		return m.Store.Waiting(id)
	case <-timeout.C:
	case <-m.stopping:
	case <-ctx.Done():
	}
	return nil, nil
}

// writeMail sends the oldest items that fit a response, holding one at a time.
func (m *Mailbox) writeMail(w http.ResponseWriter, id did.DID, waiting []store.Waiting) error {
	const open, end = `{"messages":[`, `]}`
	total, largest := int64(len(open)+len(end)), int64(0)
	for i, item := range waiting {
		if i == api.MaxListenItems || total+item.Size+1 > api.MaxListenBytes {
			waiting = waiting[:i]
			break
		}
		total, largest = total+item.Size+1, max(largest, item.Size)
	}
	if !m.budget.Take(largest) {
		return httpd.Busy()
	}
	defer m.budget.Return(largest)

	httpd.SetJSONHeaders(w.Header())
	w.Header().Set("Cache-Control", "no-store")
	httpd.AllowWriting(w, total)
	_, _ = io.WriteString(w, open) // A client that has left gets its mail next time.
	buf, separator := make([]byte, 0, largest), ""
	for _, item := range waiting {
		// An item that was acknowledged meanwhile, or is damaged, must not
		// spoil the response for those behind it.
		raw, err := m.Store.AppendMail(buf, item)
		if errors.Is(err, store.ErrDamagedItem) {
			// A damaged item cannot be acknowledged. If it stayed, every later
			// poll would return at once.
			m.Log.Error("dropping a damaged message; its sender sends it again for want of a receipt", "to", id)
			err = m.Store.Discard(item)
		}
		if err == nil && len(raw) > 0 {
			_, _ = io.WriteString(w, separator)
			_, _ = w.Write(raw)
			separator = ","
		}
	}
	_, _ = io.WriteString(w, end)
	return nil
}

func (m *Mailbox) ack(w http.ResponseWriter, r *http.Request) error {
	if err := m.RateLimit.Spend(r); err != nil {
		return err
	}
	raw, release, err := httpd.ReadBody(w, r, maxAckBytes, m.budget)
	if err != nil {
		return err
	}
	defer release()
	var ack api.Ack
	if err := canon.Unmarshal(raw, &ack); err != nil {
		return err
	}
	if ack.DID.IsZero() {
		return api.Errorf(api.Malformed, `Refused: member "did" is missing.`)
	}
	if len(ack.Messages) > api.MaxAckItems {
		return api.Errorf(api.TooLarge, "Acknowledge at most %d messages at a time.", api.MaxAckItems)
	}
	if err := m.authorize(r, ack.DID); err != nil {
		return err
	}
	acked, err := m.Store.Ack(ack.DID, ack.Messages)
	if err != nil {
		return err
	}
	return httpd.JSON(w, api.Acked{Acked: acked})
}
