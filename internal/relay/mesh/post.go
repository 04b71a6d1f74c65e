package mesh

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/relay/store"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
)

// maxRefusalBytes leaves room for the card in a 421.
const maxRefusalBytes = card.MaxBytes + 4<<10

// exchange takes a holder's envelope if it is newer, and offers ours if it is older.
func (m *Mesh) exchange(s subject, holder peer.ID) {
	if m.ask(m.ctx, s, holder).verdict != Behind {
		return
	}
	// An offer that fails is made good when either side next renews the DID.
	if err := m.offer(s, holder); err != nil {
		m.log.Debug("a holder did not take a newer envelope", "kind", s.kind.String(), "did", s.id, "peer", holder, "cause", err)
	}
}

func (m *Mesh) offer(s subject, holder peer.ID) error {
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
	r, w := io.Pipe()
	defer r.Close()
	if !m.spawn(func() { w.CloseWithError(v.WriteEnvelope(w)) }) {
		return m.ctx.Err()
	}
	return m.post(m.ctx, holder, "/site", r)
}

// Forward posts a mail item to the relay with that peer ID. That relay's refusal
// is an [*api.Error]. After any other error the item may or may not be stored.
func (m *Mesh) Forward(ctx context.Context, peerID string, item []byte) error {
	to, err := peer.Decode(peerID)
	if err != nil {
		return api.Errorf(api.NoMailbox, "The recipient's card names no valid relay. They can mend it with `relayd move`.")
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
