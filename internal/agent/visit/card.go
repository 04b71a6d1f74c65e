package visit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/browser"
	"relayd/internal/agent/client"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

var errNoCard = errors.New("it has no agent card")

// cardOf returns id's card from a signed site's gateway, or an origin's own card.
func (t visit) cardOf(ctx context.Context, p place, id did.DID) (card.Card, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if p.site == nil {
		return t.originCard(ctx, p.address)
	}
	verified, err := p.site.gateway.Card(ctx, id)
	if client.Status(err) == http.StatusNotFound {
		return card.Card{}, errNoCard
	}
	if err != nil {
		return card.Card{}, err
	}
	return verified.Card(), nil
}

// originCard returns the card that an ordinary origin serves as its own. The
// first that is there decides, so a signed card that fails is not made up for
// by a bare one.
func (t visit) originCard(ctx context.Context, origin address) (card.Card, error) {
	stay := func(next address) error {
		if !browser.SameOrigin(next.url, origin.url) || !next.did.IsZero() {
			return errors.New("its agent card redirects elsewhere")
		}
		return nil
	}
	for _, path := range []string{card.WellKnownSignedPath, card.WellKnownPath, card.WellKnownLegacyPath} {
		a, err := origin.at(path)
		if err != nil {
			return card.Card{}, err
		}
		d, err := t.get(ctx, a, card.MaxBytes, stay)
		// A bare card is a file that someone saved, perhaps with a byte order mark.
		body := bytes.TrimSpace(bytes.TrimPrefix(d.body, []byte("\uFEFF")))
		switch {
		case err != nil:
			return card.Card{}, err
		// Object stores answer a miss with 403, and one-page apps with their HTML.
		case d.status == http.StatusNotFound, d.status == http.StatusGone, d.status == http.StatusForbidden,
			bytes.HasPrefix(body, []byte("<")):
		case d.status != http.StatusOK:
			return card.Card{}, d.refusal()
		case path == card.WellKnownSignedPath:
			verified, err := card.Verify(body)
			if err != nil {
				return card.Card{}, fmt.Errorf("its signed agent card fails verification: %w", err)
			}
			return verified.Card(), nil
		default:
			bare, err := card.ParseBare(body)
			if err != nil {
				return card.Card{}, fmt.Errorf("its agent card cannot be read: %w", err)
			}
			return bare, nil
		}
	}
	return card.Card{}, errNoCard
}

// An Org is the membership in a card. Unless it is verified, it has only the
// reason, since the rest would be anyone's claim.
type Org struct {
	Verified bool    `json:"verified"`
	OrgDID   did.DID `json:"orgDid,omitzero"`
	// Name is what OrgDID calls itself.
	Name   string `json:"name,omitempty"`
	Role   string `json:"role,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// orgOf checks a card's membership. It is nil for a card that claims none.
func orgOf(c card.Card) *Org {
	if !present(c.Org) {
		return nil
	}
	verified, err := card.VerifyMembership(c.Org, c.DID, time.Now())
	if err != nil {
		return &Org{Reason: err.Error()}
	}
	m := verified.Membership()
	return &Org{Verified: true, OrgDID: m.OrgDID, Name: m.Name, Role: m.Role}
}

func present(member jsontext.Value) bool { return len(member) > 0 && member.Kind() != 'n' }
