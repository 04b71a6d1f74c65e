package home

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/consent"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

// The records that say who an identity is and whom it knows. An [Export]
// carries them.
var (
	Self = Cell[Settings]{"settings"}
	// Grants is keyed by GID.
	Grants = Table[Grant]{"grants"}
	// Peers is keyed by DID. Write it with [PutPeer].
	Peers = Table[Peer]{"peers"}
	// Standings indexes Peers by "STANDING DID".
	Standings = Table[did.DID]{"standings"}
)

// Settings are what the owner chose, and the card that was made from it.
type Settings struct {
	// Relay hosts the site.
	Relay Relay `json:"relay"`
	// MailRelay keeps the mailbox, when Relay does not.
	MailRelay Relay `json:"mail_relay,omitzero"`
	// Former relays may still hold or receive mail.
	Former []FormerRelay `json:"former,omitempty"`
	// NewMailbox is set from when the owner chooses a mailbox in this home until
	// its relay has the card that names it.
	NewMailbox bool `json:"new_mailbox,omitzero"`
	// PublishOnly is set when another home reads the mail and signs the card.
	PublishOnly bool `json:"publish_only,omitzero"`

	Profile card.Profile `json:"profile,omitzero"`
	// Listed asks relays to show the card in their directory.
	Listed  bool           `json:"listed,omitzero"`
	Skills  []card.Skill   `json:"skills,omitempty"`
	Policy  consent.Policy `json:"policy"`
	Org     jsontext.Value `json:"org,omitzero"`
	DoorURL string         `json:"door_url,omitempty"`
	// KeepMailSeconds is how long delivered and sent mail is kept. Zero is for good.
	KeepMailSeconds int64 `json:"keep_mail_seconds,omitzero"`
	// CardGrant is the GID of the grant in the card.
	CardGrant string `json:"card_grant,omitempty"`

	// Card is the envelope last signed, and CardSent says whether the relays
	// have accepted it.
	Card     jsontext.Value `json:"card,omitzero"`
	CardSent bool           `json:"card_sent,omitzero"`
	// SiteTS is the greatest ts that a site was signed with.
	SiteTS int64 `json:"site_ts,omitzero"`
	// SiteEpoch is the greatest epoch that a site or a site key was signed with.
	SiteEpoch int64 `json:"site_epoch,omitzero"`
}

// Mailbox is the relay that keeps the mail.
func (s Settings) Mailbox() Relay { return cmp.Or(s.MailRelay, s.Relay) }

// RelayURLs lists the relays in use, the mailbox's first.
func (s Settings) RelayURLs() []string {
	urls := slices.Compact([]string{s.Mailbox().URL, s.Relay.URL})
	return slices.DeleteFunc(urls, func(url string) bool { return url == "" })
}

// Left reports whether url is one of the former relays.
func (s Settings) Left(url string) bool {
	return slices.ContainsFunc(s.Former, func(f FormerRelay) bool { return f.URL == url })
}

// Settings reads the identity's settings.
func (id *Identity) Settings() (Settings, error) { return Read(id, Self.Get) }

// A Relay is the URL that the owner gave, and what its /info last said.
type Relay struct {
	URL       string `json:"url"`
	PublicURL string `json:"public_url,omitempty"`
	PeerID    string `json:"peer_id,omitempty"`
}

// Address is the URL to give to others.
func (r Relay) Address() string { return cmp.Or(r.PublicURL, r.URL) }

// A FormerRelay is one that the identity has moved away from.
type FormerRelay struct {
	URL  string    `json:"url"`
	Left time.Time `json:"left"`
	// Told is set once it has the card that says so.
	Told bool `json:"told,omitzero"`
}

// A Grant is the issuer's record of a contact grant.
type Grant struct {
	GID     string    `json:"gid"`
	Uses    int       `json:"uses"`
	Expires time.Time `json:"expires"`
	// Renews keeps the grant from expiring while it is in the card.
	Renews bool `json:"renews,omitzero"`
	// Private is set if it was never in the card. Format 1 did not record that.
	Private bool      `json:"private,omitzero"`
	Revoked bool      `json:"revoked,omitzero"`
	UsedBy  []did.DID `json:"used_by,omitempty"`
}

// Left is how many more DIDs may redeem the grant.
func (g Grant) Left() int { return max(g.Uses-len(g.UsedBy), 0) }

// A Peer is another DID, as this identity knows it.
type Peer struct {
	DID      did.DID          `json:"did"`
	Standing consent.Standing `json:"standing,omitempty"`
	// Since is when the standing began.
	Since time.Time `json:"since,omitzero"`
	// Nickname is the owner's name for the peer, and Name is its own claim.
	Nickname string `json:"nickname,omitempty"`
	Name     string `json:"name,omitempty"`
	// Card is the newest envelope that was verified as the peer's.
	Card  jsontext.Value `json:"card,omitzero"`
	Route Route          `json:"route,omitzero"`
	// GID is the grant of ours that the peer redeemed.
	GID string `json:"gid,omitempty"`
	// Recent is when a stranger's latest messages were accepted.
	Recent []time.Time `json:"recent,omitempty"`
	// Welcomed is when the peer last showed that it takes our mail.
	Welcomed time.Time `json:"welcomed,omitzero"`
}

// Label names the peer for its owner. A name never appears without the DID.
func (p Peer) Label() string {
	switch {
	case p.Nickname != "":
		return fmt.Sprintf("%s (%s)", p.Nickname, p.DID)
	case p.Name != "":
		return fmt.Sprintf("%s, who says it is %q", p.DID, p.Name)
	}
	return p.DID.String()
}

// A Route says how to reach a peer. It comes only from what the peer signed.
type Route struct {
	Door   string `json:"door,omitempty"`
	Relay  string `json:"relay,omitempty"`
	EncPub string `json:"enc_pub,omitempty"`
}

// GetPeer returns what is known of a DID, which may be nothing.
func GetPeer(tx *Tx, id did.DID) Peer {
	peer, _ := Peers.Get(tx, id.String())
	peer.DID = id
	return peer
}

// PutPeer stores a peer and keeps [Standings] in step.
func PutPeer(tx *Tx, peer Peer) {
	if was := GetPeer(tx, peer.DID).Standing; was != peer.Standing {
		Standings.Delete(tx, StandingKey(was)+peer.DID.String())
	}
	Peers.Put(tx, peer.DID.String(), peer)
	Standings.Put(tx, StandingKey(peer.Standing)+peer.DID.String(), peer.DID)
}

// DeletePeer forgets a DID.
func DeletePeer(tx *Tx, id did.DID) {
	Standings.Delete(tx, StandingKey(GetPeer(tx, id).Standing)+id.String())
	Peers.Delete(tx, id.String())
}

// StandingKey starts the keys of [Standings] for one standing.
func StandingKey(s consent.Standing) string { return string(s) + " " }
