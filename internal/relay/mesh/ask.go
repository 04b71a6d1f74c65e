package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/relay/content"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/relay/store"
	"relayd/internal/wire/api"
)

const (
	// hedgeAfter is the head start of the first holder to send an envelope,
	// before others that have the same one are read too.
	hedgeAfter = 250 * time.Millisecond
	// rejectedFor is how long a holder's useless envelope is not fetched again.
	rejectedFor = 30 * time.Second
)

// A Verdict is what asking one holder showed.
type Verdict string

// The verdicts.
const (
	// Current: the holder has the newest envelope seen, which is now stored here.
	Current Verdict = "current"
	// Behind: it has an older one, or is a mirror with none yet.
	Behind Verdict = "behind"
	// Absent: it has none.
	Absent Verdict = "absent"
	// Refused: what it sent was not stored.
	Refused Verdict = "refused"
	// Silent: it could not be reached, or did not finish.
	Silent Verdict = "silent"
)

type answer struct {
	holder  peer.ID
	verdict Verdict
	err     error
}

// A heldEnvelope is an envelope as one holder labels it.
type heldEnvelope struct {
	subject
	holder peer.ID
	etag   string
}

type rejection struct {
	answer
	at time.Time
}

// askOnce is ask, shared with any look-up that is still waiting for that holder.
func (m *Mesh) askOnce(s subject, holder peer.ID) answer {
	a, _, _ := m.asks.Do(s.path()+string(holder), func() (any, error) { return m.ask(m.ctx, s, holder), nil })
	return a.(answer)
}

// ask fetches a holder's envelope of s, if it may be newer than the one here.
func (m *Mesh) ask(ctx context.Context, s subject, holder peer.ID) answer {
	verdict, err := m.fetch(ctx, s, holder)
	if verdict == Silent && broke(ctx, err) {
		verdict, err = m.fetch(ctx, s, holder)
	}
	return answer{holder, verdict, err}
}

// broke reports whether err may come of a connection that was dead or was cut,
// such as a circuit at its limit, so that a new one is worth one try.
func broke(ctx context.Context, err error) bool {
	_, answered := errors.AsType[statusError](err)
	_, refused := errors.AsType[*api.Error](err)
	return err != nil && ctx.Err() == nil && !answered && !refused &&
		!errors.Is(err, p2p.ErrNoRoute) && !errors.Is(err, p2p.ErrQuiet) && !errors.Is(err, context.DeadlineExceeded)
}

type statusError int

func (e statusError) Error() string { return fmt.Sprintf("it answered with status %d", int(e)) }

func (m *Mesh) fetch(ctx context.Context, s subject, holder peer.ID) (Verdict, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.path(), nil)
	if err != nil {
		return Silent, err
	}
	head, usable := m.head(s)
	if usable {
		req.Header.Set("If-None-Match", head.Version.ETag())
	}
	resp, err := m.Do(holder, req)
	if err != nil {
		return Silent, err
	}
	defer resp.Body.Close()

	ts, err := strconv.ParseFloat(resp.Header.Get(tsHeader), 64)
	switch {
	case resp.StatusCode == http.StatusNotModified && usable:
		return Current, nil
	case err == nil && ts < head.Version.TS && !head.Version.IsZero():
		return Behind, nil
	case resp.StatusCode == http.StatusNotFound, resp.StatusCode == http.StatusUnavailableForLegalReasons:
		return Absent, nil
	case resp.StatusCode != http.StatusOK:
		return Silent, statusError(resp.StatusCode)
	}
	o := heldEnvelope{s, holder, fmt.Sprintf("%.80s", resp.Header.Get("ETag"))}
	if r, ok := m.rejected.Get(o); ok && time.Since(r.at) < rejectedFor {
		return r.verdict, r.err
	}
	verdict, err := m.download(ctx, cancel, o, resp)
	if verdict == Refused || verdict == Behind {
		m.rejected.Add(o, rejection{answer{holder, verdict, err}, time.Now()})
	}
	return verdict, err
}

// download stores the body of resp, unless another holder delivers the same
// envelope first. abort ends the response.
func (m *Mesh) download(ctx context.Context, abort func(), o heldEnvelope, resp *http.Response) (Verdict, error) {
	t, first := m.transfers.join(o)
	defer m.transfers.leave(o)
	defer context.AfterFunc(t.stored, abort)()
	if !first {
		select {
		case <-time.After(hedgeAfter):
		case <-ctx.Done():
		}
	}
	have := func() bool {
		head, usable := m.head(o.subject)
		return usable && head.Version.ETag() == o.etag
	}
	if have() {
		return Current, nil
	}
	body := &watchedReader{Reader: resp.Body}
	_, newer, err := m.content.Receive(ctx, content.Delivery{
		Kind: o.kind, From: store.FromPeer, Body: body, Length: resp.ContentLength,
		Admit: func(e content.Envelope) error {
			if e.DID != o.id {
				return fmt.Errorf("it sent the %s of %s", o.kind, e.DID)
			}
			return nil
		},
	})
	switch {
	case err == nil:
		if _, was := m.damaged.LoadAndDelete(o.subject); was {
			m.log.Info("restored from another holder", "kind", o.kind.String(), "did", o.id, "peer", o.holder)
		}
		if have() { // Stop the other downloads only if the ETag was that of what was sent.
			t.done()
		}
		if newer && m.keeps(o.subject) {
			m.Accepted(o.kind, o.id)
		}
		return Current, nil
	case ctx.Err() != nil && have():
		return Current, nil
	case errors.Is(err, store.ErrRollback):
		return Behind, nil
	case body.err != nil || ctx.Err() != nil || errors.Is(err, content.ErrBusy):
		return Silent, err
	}
	m.refusals.Do(func() {
		m.log.Warn("a peer's envelope was refused", "kind", o.kind.String(), "did", o.id, "peer", o.holder, "cause", err)
	})
	return Refused, err
}

// A watchedReader tells a failed transfer from a bad envelope.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != io.EOF {
		r.err = err
	}
	return n, err
}

// A transfer is the downloads of one envelope from any number of holders.
type transfer struct {
	stored  context.Context
	done    func()
	readers int
}

type transfers struct {
	mu sync.Mutex
	// active is keyed without the holder.
	active map[heldEnvelope]*transfer
}

func (ts *transfers) join(o heldEnvelope) (t *transfer, first bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	o.holder = ""
	if t = ts.active[o]; t == nil {
		t = &transfer{}
		t.stored, t.done = context.WithCancel(context.Background())
		ts.active[o] = t
	}
	t.readers++
	return t, t.readers == 1
}

func (ts *transfers) leave(o heldEnvelope) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	o.holder = ""
	if ts.active[o].readers--; ts.active[o].readers == 0 {
		delete(ts.active, o)
	}
}
