package channel

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/client"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// An introduction is what a [Draft.Connect] gave. Either part may be nil.
type introduction struct {
	card  *card.Verified
	grant *card.VerifiedGrant
}

// readConnect reads a grant, a card or a card's envelope, given or at a URL.
func (c *Channel) readConnect(ctx context.Context, web *client.Client, to did.DID, connect string) (intro introduction, err error) {
	raw := []byte(connect)
	if !strings.HasPrefix(connect, "{") {
		if _, err := mail.Origin(connect); err != nil {
			return intro, fmt.Errorf("%.80q is neither a grant nor the URL of a card; give one of those, or nothing", connect)
		}
		if raw, err = web.Get(ctx, connect, card.MaxBytes); err != nil {
			return intro, err
		}
	}
	var shape struct {
		Typ     string         `json:"typ"`
		DID     string         `json:"did"`
		Card    jsontext.Value `json:"card"`
		Contact jsontext.Value `json:"contact"`
	}
	if err := canon.Unmarshal(raw, &shape); err != nil {
		return intro, fmt.Errorf("that is not a grant or a card: %w; copy it again, whole", err)
	}
	switch {
	case shape.Card != nil:
		if intro.card, err = card.Verify(raw); err != nil {
			return intro, fmt.Errorf("the card is refused: %w; ask the recipient for a grant", err)
		}
		shape.DID, raw = intro.card.DID().String(), intro.card.Card().Contact
	case shape.Typ == "":
		raw = shape.Contact
	}
	if shape.DID != to.String() {
		return intro, fmt.Errorf("that grant or card is for %.80q, not for %s; check whom you are writing to", shape.DID, to)
	}
	if raw == nil {
		return intro, nil
	}
	if intro.grant, err = card.VerifyGrant(raw, to, c.Now()); err != nil {
		return intro, fmt.Errorf("%w; ask the recipient for a new grant", err)
	}
	return intro, nil
}
