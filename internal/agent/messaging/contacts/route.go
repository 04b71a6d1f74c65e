package contacts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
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

// NewRoute keeps those of a peer's claimed addresses that are well formed.
func NewRoute(door, relay, encPub string) (route home.Route) {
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

// RouteOf is the route that a card gives.
func RouteOf(c card.Card) home.Route { return NewRoute(c.URL, c.Relay, c.EncPub) }

// LearnCard keeps the card of a known peer, unless a newer one is kept.
func (b *Book) LearnCard(tx *home.Tx, v *card.Verified) {
	peer := home.GetPeer(tx, v.DID())
	if string(peer.Card) == string(v.Bytes()) {
		return
	}
	old, err := card.Verify(peer.Card)
	if err == nil && old.Version().Compare(v.Version()) >= 0 {
		return
	}
	if err == nil && (old.Card().Relay != v.Card().Relay || old.Card().RelayPeer != v.Card().RelayPeer) {
		b.moved(tx, peer.DID)
	}
	peer.Card, peer.Route = v.Bytes(), RouteOf(v.Card())
	peer.Name = fmt.Sprintf("%.*s", maxNameRunes, v.Card().Name)
	if peer.Standing != consent.Unknown || !peer.Since.IsZero() {
		home.PutPeer(tx, peer)
	}
}

// LookUp returns the card from the first of relays that has one.
func LookUp(ctx context.Context, web *client.Client, id did.DID, relays ...string) (*card.Verified, error) {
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

// CardGrant is the GID in a peer's card, or empty. One that has expired is still
// offered, since its issuer renews it under the same GID and is the one who judges it.
func CardGrant(peer home.Peer) string {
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

// BoxFor chooses the box to seal a peer's mail in. A peer with no card is taken to
// open the network's box.
func BoxFor(peer home.Peer) (mail.Box, error) {
	v, err := card.Verify(peer.Card)
	if err != nil {
		return mail.ChaChaBox, nil //nolint:nilerr // It has no card.
	}
	for _, box := range mail.Boxes() {
		if v.Card().OpensBox(string(box)) {
			return box, nil
		}
	}
	return "", fmt.Errorf("%s opens no kind of sealed mail that this relayd makes; upgrade relayd, or write to it another way", peer.DID)
}

// CheckTakesAttachments returns an error unless a peer's card says that it keeps
// files and data. An older agent would drop them, and still sign a receipt.
func CheckTakesAttachments(peer home.Peer) error {
	v, err := card.Verify(peer.Card)
	switch {
	case err != nil:
		return fmt.Errorf("no card of %s is known, so it may not take attachments or data; try again when its relay can be reached, or send text alone", peer.DID)
	case !v.Card().TakesAttachments() || v.Card().EncPub == "":
		return fmt.Errorf("%s takes no attachments or data, perhaps because its agent is too old; send text alone, or publish the file and send a link", peer.DID)
	}
	return nil
}
