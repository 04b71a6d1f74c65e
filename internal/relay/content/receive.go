package content

import (
	"context"
	"errors"
	"fmt"
	"io"

	"relayd/internal/pages"
	"relayd/internal/relay/store"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
	"relayd/internal/wire/site"
)

// ErrBlocked means that the operator has blocked an envelope's DID.
var ErrBlocked = errors.New("this DID is blocked on this relay")

// A Delivery is an envelope on its way in.
type Delivery struct {
	Kind store.Kind
	From store.Source
	// Body must have a deadline of its own. Length is -1 if unknown.
	Body   io.Reader
	Length int64
	// Admit sees the envelope after it is verified and before it is stored.
	// Its error is Receive's. A caller that asked for one DID checks it here.
	Admit func(Envelope) error
	// AsGuest, if set, decides whether a verified card is taken as a guest's.
	// Such a card is not shown to Admit.
	AsGuest func(*card.Verified) (bool, error)
}

// An Envelope describes a verified site or card.
type Envelope struct {
	DID       did.DID
	Version   signed.Version
	Withdrawn bool
}

// Receive reads, verifies and durably stores an envelope, in bounded memory
// however many arrive at once. newer is false for one that was already stored.
//
// Besides errors of the body and of Admit, it returns those of the wire
// packages, [ErrBusy], [ErrBlocked], [store.ErrRollback] and [store.ErrFull].
func (s *Repository) Receive(ctx context.Context, d Delivery) (e Envelope, newer bool, err error) {
	body, err := s.spool(ctx, d)
	if err != nil {
		return Envelope{}, false, err
	}
	defer body.close()
	leave, err := s.receiving.enter(ctx, body.size)
	if err != nil {
		return Envelope{}, false, err
	}
	defer leave()
	raw, err := body.take()
	if err != nil {
		return Envelope{}, false, err
	}
	if d.Kind == store.Card {
		return s.receiveCard(raw, d)
	}
	return s.receiveSite(ctx, raw, d)
}

func (s *Repository) receiveCard(raw []byte, d Delivery) (Envelope, bool, error) {
	v, err := card.Verify(raw)
	if err != nil {
		return Envelope{}, false, err
	}
	e := Envelope{DID: v.DID(), Version: v.Version()}
	if guest, err := s.isGuestCard(v, d); err != nil {
		return e, false, err
	} else if guest {
		return s.receiveGuestCard(v, e, d)
	}
	if err := s.admit(d, e); err != nil {
		return e, false, err
	}
	newer, err := s.store.PutCard(v, d.From)
	return e, newer, err
}

func (s *Repository) receiveSite(ctx context.Context, raw []byte, d Delivery) (Envelope, bool, error) {
	v, err := site.Verify(raw, s.limits)
	if err != nil {
		return Envelope{}, false, err
	}
	e := Envelope{DID: v.DID(), Version: v.Version(), Withdrawn: v.Withdrawn()}
	if err := s.admit(d, e); err != nil {
		return e, false, err
	}
	newer, err := s.store.PutSite(v, gzipForms(v), d.From)
	if err != nil {
		return e, false, err
	}
	// Record the digests now, so that the first visitor does not wait for them
	// and damage to one file leaves the others served. A fault here is logged,
	// and the site is stored either way.
	_, _ = s.Site(ctx, e.DID)
	return e, newer, nil
}

// admit makes the cheap refusals, ahead of compression and the commit.
func (s *Repository) admit(d Delivery, e Envelope) error {
	if s.store.Rule(e.DID).Blocked {
		return fmt.Errorf("%s: %w", e.DID, ErrBlocked)
	}
	if d.Kind == store.Site && s.IsGuest(e.DID) {
		return fmt.Errorf("%s: %w", e.DID, ErrGuest)
	}
	if err := d.Admit(e); err != nil {
		return err
	}
	head, err := s.store.Head(d.Kind, e.DID)
	if err != nil {
		return err
	}
	return store.CheckNewer(e.Version, head, d.From)
}

func gzipForms(v *site.Verified) map[string][]byte {
	const sample = 16 << 10
	forms := map[string][]byte{}
	for path, f := range v.Files() {
		// Most assets are compressed already, and a sample of the middle shows it.
		if !f.Text && len(f.Body) > 2*sample && pages.Gzip(f.Body[len(f.Body)/2:][:sample]) == nil {
			continue
		}
		forms[path] = pages.Gzip(f.Body)
	}
	return forms
}
