package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// An introduction is what a grant, a card or an address says of a recipient. Its
// card and its grant may each be nil.
type introduction struct {
	did   did.DID
	card  *card.Verified
	grant *card.VerifiedGrant
}

// introduce gathers the recipient's grant and newest card, and its DID if to is a
// plain URL. If no relay can be asked, the card is left for when the message is sent.
func (c *Composer) introduce(ctx context.Context, settings home.Settings, web *client.Client, to *client.Address, d Draft) (intro introduction, err error) {
	if to.DID.IsZero() {
		if intro, err = c.readConnect(ctx, web, did.DID{}, to.URL); err != nil {
			return intro, err
		}
		to.DID = intro.did
	}
	peer, err := c.contacts.Get(to.DID)
	if err != nil {
		return intro, err
	}
	if err := checkWritable(peer, d); err != nil {
		return intro, err
	}
	if connect := strings.TrimSpace(d.Connect); connect != "" {
		given, err := c.readConnect(ctx, web, to.DID, connect)
		if err != nil {
			return intro, err
		}
		intro.card, intro.grant = cmp.Or(given.card, intro.card), given.grant
	}
	if intro.grant != nil {
		grant := intro.grant.Grant()
		peer.Route = cmp.Or(peer.Route, contacts.NewRoute(grant.URL, grant.Relay, grant.EncPub))
	}
	found, err := contacts.LookUp(ctx, web, to.DID, slices.Concat([]string{to.Gateway}, settings.RelayURLs(), []string{peer.Route.Relay})...)
	wontBeFound := errors.Is(err, contacts.ErrUnknownDID) || errors.Is(err, client.ErrPrivate)
	switch {
	case err == nil && (intro.card == nil || found.Version().Compare(intro.card.Version()) > 0):
		intro.card = found
	case wontBeFound && intro.card == nil && peer.Route == (home.Route{}):
		return intro, err
	}
	return intro, nil
}

// errNoIntroduction ends the message about a --connect that is something else.
var errNoIntroduction = errors.New("neither a grant nor a card; give the recipient's grant, or the URL of its card, site or door")

// readConnect reads a grant, a card or a card's envelope, given or at a URL. It must
// be that of to, unless to is zero.
func (c *Composer) readConnect(ctx context.Context, web *client.Client, to did.DID, connect string) (introduction, error) {
	if strings.HasPrefix(connect, "{") {
		return c.parseIntroduction([]byte(connect), to, "what was given to connect with")
	}
	if _, err := mail.Origin(connect); err != nil {
		return introduction{}, fmt.Errorf("%.80q is %w", connect, errNoIntroduction)
	}
	raw, foundAt, err := client.FindCard(ctx, web.HTTP(), cardURLs(connect))
	if errors.Is(err, client.ErrNoCard) {
		return introduction{}, fmt.Errorf("%.200q has no agent card beside it, and is %w", connect, errNoIntroduction)
	} else if err != nil {
		return introduction{}, err
	}
	return c.parseIntroduction(raw, to, fmt.Sprintf("the answer from %.200q", foundAt))
}

// cardURLs lists where to look for the card that an address stands for: at the
// address itself, at the well-known paths under it, and at those of its origin.
func cardURLs(connect string) []string {
	urls := []string{connect}
	if address, err := client.ParseAddress(connect); err == nil && address.Gateway != "" {
		// A gateway's own well-known card, if it has one, is not that of this site.
		if address.Path == "" {
			urls = nil
		}
		return append(urls, address.Gateway+"/card/"+address.DID.String())
	}
	u, _ := url.Parse(connect) // The caller has checked it.
	for _, folder := range slices.Compact([]string{strings.TrimRight(u.Path, "/"), ""}) {
		urls = append(urls, client.WellKnownCardURLs(u, folder)...)
	}
	return urls
}

func (c *Composer) parseIntroduction(raw []byte, to did.DID, source string) (intro introduction, err error) {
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
	if intro.did, err = did.Parse(shape.DID); err != nil && to.IsZero() {
		return intro, fmt.Errorf("%s names no did:key: %w", source, err)
	}
	if !to.IsZero() && intro.did != to {
		return intro, fmt.Errorf("that grant or card is for %.80q, not for %s; check whom you are writing to", shape.DID, to)
	}
	if len(raw) == 0 || jsontext.Value(raw).Kind() == 'n' {
		return intro, nil
	}
	if intro.grant, err = card.VerifyGrant(raw, intro.did, c.account.Now()); err != nil {
		return intro, fmt.Errorf("%w; ask the recipient for a new grant", err)
	}
	return intro, nil
}
