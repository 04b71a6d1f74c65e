package mesh

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/relay/store"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

// maxRefusalBytes leaves room for the card in a 421.
const maxRefusalBytes = card.MaxBytes + 4<<10

// refusedRetry is how long a sender is asked to wait while the community refuses this relay.
const refusedRetry = 10 * time.Second

// exchange takes a holder's envelope if it is newer, and offers ours if it is older.
func (m *Mesh) exchange(s subject, holder peer.ID) {
	a := m.ask(m.ctx, s, holder)
	if a.verdict != Behind {
		return
	}
	// An offer that fails is made good when either side next renews the DID.
	if err := m.offer(s, holder, a.manifests); err != nil {
		m.log.Debug("a holder did not take a newer envelope", "kind", s.kind.String(), "did", s.id, "peer", holder, "cause", err)
	}
}

func (m *Mesh) offer(s subject, holder peer.ID, manifests bool) error {
	if s.kind == store.Card {
		c, err := m.content.CheckedCard(m.ctx, s.id)
		if err != nil {
			return err
		}
		return m.post(m.ctx, holder, "/card", bytes.NewReader(c.Bytes()))
	}
	v, err := m.content.Site(m.ctx, s.id)
	if err != nil {
		return err
	}
	// The DID is for a holder that finds the envelope too large to read.
	path := "/site?did=" + s.id.String()
	if manifests && v.Manifest() != nil {
		return m.post(m.ctx, holder, path, bytes.NewReader(v.Manifest()))
	}
	if has, err := v.PrepareWhole(m.ctx); !has {
		return err
	}
	r, w := io.Pipe()
	defer r.Close()
	if !m.spawn(func() { w.CloseWithError(v.WriteWhole(m.ctx, w)) }) {
		return m.ctx.Err()
	}
	return m.post(m.ctx, holder, path, r)
}

// afterOffer asks a peer for the site that it has just offered, if that is kept
// here. It costs a 304 if the offer was taken. Otherwise it records why this
// relay is behind.
func (m *Mesh) afterOffer(r *http.Request) {
	if r.Method != http.MethodPost || r.URL.Path != "/site" {
		return
	}
	id, idErr := did.Parse(r.URL.Query().Get("did"))
	holder, peerErr := peer.Decode(r.RemoteAddr)
	if s := (subject{store.Site, id}); idErr == nil && peerErr == nil && m.keeps(s) {
		m.spawn(func() { m.askOnce(s, holder) })
	}
}

// Forward posts a mail item to the relay with that peer ID. That relay's refusal
// is an [*api.Error]. After any other error the item may or may not be stored.
func (m *Mesh) Forward(ctx context.Context, peerID string, item []byte) error {
	to, err := peer.Decode(peerID)
	if err != nil {
		return api.Errorf(api.NoMailbox, "The recipient's card names no valid relay. They can mend it with `relayd move`.")
	}
	if m.Refused() {
		return api.Errorf(api.Unreachable, "The other relays of its community refuse this relay, so it cannot pass mail on. "+
			"It may have been removed; its operator finds out with `relayd mesh status`.").Retry(refusedRetry)
	}
	// A relay stores a repeated item once, so a second try is safe.
	if err = m.post(ctx, to, "/send", bytes.NewReader(item)); broke(ctx, err) {
		err = m.post(ctx, to, "/send", bytes.NewReader(item))
	}
	return err
}

// post returns a peer's refusal as an [*api.Error], if it is one that we know.
func (m *Mesh) post(ctx context.Context, to peer.ID, path string, body io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := m.Do(to, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	var said api.Error
	raw, err := io.ReadAll(io.LimitReader(resp.Body, maxRefusalBytes))
	if err != nil || canon.Unmarshal(raw, &said) != nil {
		return statusError(resp.StatusCode)
	}
	refusal := api.Errorf(said.Code, "%.500s", said.Message)
	if refusal.Status != resp.StatusCode {
		return statusError(resp.StatusCode)
	}
	refusal.Card, refusal.RetryAfter = said.Card, api.RetryAfter(resp.Header)
	return refusal
}
