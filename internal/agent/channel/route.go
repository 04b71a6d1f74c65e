package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

const (
	lookupTimeout = 15 * time.Second
	// What a peer says of itself is kept only up to these lengths.
	maxURLBytes  = 2048
	maxNameRunes = 80
)

// ErrUnknownDID is wrapped when every relay that was asked has no card for a DID.
var ErrUnknownDID = errors.New("no card is known")

func newRoute(door, relay, encPub string) (route home.Route) {
	if _, err := mail.Origin(door); err == nil && len(door) <= maxURLBytes {
		route.Door = door
	}
	if _, err := mail.Origin(relay); err == nil && len(relay) <= maxURLBytes {
		route.Relay = strings.TrimRight(relay, "/")
	}
	if len(encPub) <= maxURLBytes {
		route.EncPub = encPub
	}
	return route
}

func routeOf(c card.Card) home.Route { return newRoute(c.URL, c.Relay, c.EncPub) }

// learnCard keeps the card of a known peer, unless a newer one is kept.
func learnCard(tx *home.Tx, v *card.Verified) {
	peer := home.GetPeer(tx, v.DID())
	if string(peer.Card) == string(v.Bytes()) {
		return
	}
	old, err := card.Verify(peer.Card)
	if err == nil && old.Version().Compare(v.Version()) >= 0 {
		return
	}
	// What was left at its old relay may never be fetched.
	if err == nil && (old.Card().Relay != v.Card().Relay || old.Card().RelayPeer != v.Card().RelayPeer) {
		hurry(tx, home.PeerKey(peer.DID, ""), home.Unsent, home.Queued)
	}
	peer.Card, peer.Route = v.Bytes(), routeOf(v.Card())
	peer.Name = fmt.Sprintf("%.*s", maxNameRunes, v.Card().Name)
	if peer.Standing == consent.Unknown && peer.Since.IsZero() {
		return
	}
	home.PutPeer(tx, peer)
}

// lookUp returns the card from the first of relays that has one.
func lookUp(ctx context.Context, web *client.Client, id did.DID, relays ...string) (*card.Verified, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var failure error
	var asked []string
	for _, url := range relays {
		if url == "" || slices.Contains(asked, url) {
			continue
		}
		asked = append(asked, url)
		v, err := web.Relay(url).Card(ctx, id)
		if err == nil {
			return v, nil
		}
		if failure == nil && client.Code(err) != api.NotFound {
			failure = err
		}
	}
	if failure != nil {
		return nil, failure
	}
	return nil, fmt.Errorf("%w for %s at %s; check the DID, or give its address on a relay that has it, as in https://relay.example/%s",
		ErrUnknownDID, id, strings.Join(asked, " or "), id.ZKey())
}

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

// cardGrant is the GID in a peer's card, or empty. One that has expired is still
// offered, since its issuer renews it under the same GID and has the last word.
func cardGrant(peer home.Peer) string {
	v, err := card.Verify(peer.Card)
	if err != nil {
		return ""
	}
	grant, err := card.VerifyGrant(v.Card().Contact, peer.DID, time.Time{})
	if err != nil {
		return ""
	}
	return grant.Grant().GID
}
