package messaging

import (
	"context"
	"errors"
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

// errNoIntroduction ends with the next step for a connect of the wrong kind.
var errNoIntroduction = errors.New("neither a grant nor a card; give the recipient's grant or the URL of its card, or leave it out to use the grant in its card")

// readConnect reads a grant, a card or a card's envelope, given or at a URL.
func (s *Service) readConnect(ctx context.Context, web *client.Client, to did.DID, connect string) (intro introduction, err error) {
	raw, source := []byte(connect), "what was given to connect with"
	if !strings.HasPrefix(connect, "{") {
		if _, err := mail.Origin(connect); err != nil {
			return intro, fmt.Errorf("%.80q is %w", connect, errNoIntroduction)
		}
		// A site's address stands for the card beside it.
		if address, err := client.ParseAddress(connect); err == nil && address.Gateway != "" && address.Path == "" {
			connect = address.Gateway + "/card/" + address.DID.String()
		}
		if raw, err = web.Get(ctx, connect, card.MaxBytes); err != nil {
			return intro, err
		}
		source = fmt.Sprintf("the answer from %.200q", connect)
	}
	var shape struct {
		Typ     string         `json:"typ"`
		DID     string         `json:"did"`
		Card    jsontext.Value `json:"card"`
		Contact jsontext.Value `json:"contact"`
	}
	switch err := canon.Unmarshal(raw, &shape); {
	case err != nil && jsontext.Value(raw).Kind() == '{':
		return intro, fmt.Errorf("%s cannot be read: %w; copy it again, whole", source, err)
	case err != nil || (shape.Card == nil && shape.DID == ""):
		return intro, fmt.Errorf("%s is %w", source, errNoIntroduction)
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
	if len(raw) == 0 || jsontext.Value(raw).Kind() == 'n' {
		return intro, nil
	}
	if intro.grant, err = card.VerifyGrant(raw, to, s.Account.Now()); err != nil {
		return intro, fmt.Errorf("%w; ask the recipient for a new grant", err)
	}
	return intro, nil
}
