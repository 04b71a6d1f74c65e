package account

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/signed"
)

// ErrCardElsewhere means that another home has signed a newer card.
var ErrCardElsewhere = errors.New("the relay has a newer card for this identity, signed in another home; if the mail should live here, run `relayd profile set` to replace it")

// SyncCard makes sure that the identity's relays have its current card, signing
// a new one if anything in it has changed or its grant is due for renewal. It
// does nothing for an identity that only publishes.
func (a *Account) SyncCard(ctx context.Context) error {
	if err := a.sendCard(ctx, false); !errors.Is(err, ErrPublishOnly) {
		return err
	}
	return nil
}

// RefreshCard keeps the card current at the mailbox's relay and at former relays, for
// commands that handle mail. Without recheck it makes no request unless a relay is
// known to lack the current card. It is no failure if only the site's relay is off.
func (a *Account) RefreshCard(ctx context.Context, recheck bool) error {
	s, _, err := a.updateAndSign(func(_ *home.Tx, s *home.Settings) error {
		s.Former = slices.DeleteFunc(s.Former, func(f home.FormerRelay) bool { return a.Now().Sub(f.Left) > FetchFromFormerFor })
		return nil
	})
	if err == nil && (recheck || !s.CardSent) {
		err = a.SyncCard(ctx)
	}
	if _, siteOnly := errors.AsType[siteRelayError](err); err != nil && !siteOnly {
		return err
	}
	_, err = a.tellFormer(ctx)
	return err
}

// MailAddressChanged reports whether the mailbox's relay now gives another public
// address than the card has, as it does when its community gets a new gateway.
func (a *Account) MailAddressChanged(ctx context.Context) bool {
	s, err := a.MailSettings()
	if err != nil {
		return false
	}
	_, changed := a.askAddress(ctx, s.Mailbox())
	return changed
}

// askAddress asks a relay for its public address, unless it is reached at that
// address. If it cannot be asked at once, the address counts as unchanged.
func (a *Account) askAddress(ctx context.Context, relay home.Relay) (fresh home.Relay, changed bool) {
	if relay.URL == "" || relay.URL == relay.PublicURL {
		return relay, false
	}
	ctx, cancel := context.WithTimeout(ctx, optionalRelayTimeout)
	defer cancel()
	fresh, err := a.relayInfo(ctx, relay.URL)
	return fresh, err == nil && fresh.PublicURL != relay.PublicURL
}

// RecheckAddress follows a change of the site's public address, as when its
// relay joins a mesh or that mesh gets a new gateway.
func (a *Account) RecheckAddress(ctx context.Context) {
	s, err := a.Settings()
	if err != nil {
		return
	}
	fresh, changed := a.askAddress(ctx, s.Relay)
	if !changed {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, optionalRelayTimeout)
	defer cancel()
	if s.PublishOnly {
		_ = a.EditSettings(func(s *home.Settings) { s.Relay = fresh }) // It is asked again next time.
	}
	_ = a.SyncCard(ctx) // The next fetch sends a card that this does not.
}

// SetDoor changes the door in the card, and sends nothing.
func (a *Account) SetDoor(url string) error {
	_, _, err := a.updateAndSign(func(_ *home.Tx, s *home.Settings) error {
		s.DoorURL = url
		return nil
	})
	return err
}

// PublishCard is [Account.SyncCard] for when the owner asks for it. It also replaces a
// newer card from another home, unless that card names another mailbox.
func (a *Account) PublishCard(ctx context.Context) error { return a.sendCard(ctx, true) }

func (a *Account) sendCard(ctx context.Context, replace bool) error {
	s, err := a.MailSettings()
	if err != nil {
		return err
	}
	if err := a.checkNotMovedElsewhere(ctx, s); err != nil {
		return err
	}
	// The mailbox's relay is asked first, so that mail works while the site's relay is off.
	mailbox, err := a.relayInfo(ctx, s.Mailbox().URL)
	if err != nil {
		return err
	}
	site, siteErr := mailbox, error(nil)
	if s.MailRelay.URL != "" {
		asking, cancel := client.WithAnswerTimeout(ctx, optionalRelayTimeout)
		site, siteErr = a.relayInfo(asking, s.Relay.URL)
		cancel()
	}
	s, current, err := a.updateAndSign(func(_ *home.Tx, s *home.Settings) error {
		for _, fresh := range []home.Relay{site, mailbox} {
			for _, known := range []*home.Relay{&s.Relay, &s.MailRelay} {
				if known.URL == fresh.URL {
					*known = fresh
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if current, err = a.postCard(ctx, s.Mailbox().URL, current, replace); err != nil {
		return err
	}
	if siteErr == nil && s.MailRelay.URL != "" {
		_, siteErr = a.Client(s).Relay(s.Relay.URL).PostCard(ctx, current.Bytes())
	}
	posted := s.Mailbox().URL
	_, _, err = a.updateAndSign(func(_ *home.Tx, s *home.Settings) error {
		s.NewMailbox = s.NewMailbox && s.Mailbox().URL != posted
		s.CardSent = s.CardSent || (siteErr == nil && bytes.Equal(s.Card, current.Bytes()))
		return nil
	})
	if err == nil && siteErr != nil {
		return siteRelayError{siteErr}
	}
	return err
}

// A siteRelayError says that the mailbox's relay has the card, and the site's does not.
type siteRelayError struct{ error }

func (e siteRelayError) Unwrap() error { return e.error }

// relayInfo asks one of the owner's relays what to put in the card.
func (a *Account) relayInfo(ctx context.Context, url string) (home.Relay, error) {
	info, err := a.Base.TrustedRelay(url).Info(ctx)
	if err != nil {
		return home.Relay{}, err
	}
	public, _ := mail.Origin(info.PublicURL) // A malformed URL counts as none.
	return home.Relay{URL: url, PublicURL: public, PeerID: info.PeerID}, nil
}

// postCard returns the card that the relay ends up with.
func (a *Account) postCard(ctx context.Context, url string, ours *card.Verified, replace bool) (*card.Verified, error) {
	relay := a.Base.TrustedRelay(url)
	_, err := relay.PostCard(ctx, ours.Bytes())
	if client.Code(err) != api.Rollback {
		return ours, err
	}
	theirs, fetchErr := relay.Card(ctx, a.DID())
	if fetchErr != nil {
		return nil, errors.Join(err, fetchErr)
	}
	// Record the relay's card as the last one signed. If the settings differ from
	// it, updateAndSign then signs a new card with a later time.
	_, ours, err = a.updateAndSign(func(_ *home.Tx, s *home.Settings) error {
		last, err := card.Verify(s.Card)
		switch {
		case err == nil && last.Version().TS > theirs.Version().TS:
			return nil // Another process here has just signed a newer one.
		case err == nil && !replace && !bytes.Equal(last.Bare(), theirs.Bare()):
			return ErrCardElsewhere
		}
		s.Card = theirs.Bytes()
		return nil
	})
	if err != nil {
		return nil, err
	}
	_, err = relay.PostCard(ctx, ours.Bytes())
	return ours, err
}

// Card returns the current card, signing it if need be, and sends nothing.
func (a *Account) Card() (*card.Verified, error) {
	_, current, err := a.updateAndSign(func(*home.Tx, *home.Settings) error { return nil })
	return current, err
}

// FreshCard is [Account.Card], and also signs the card again if it is older than
// maxAge. The relays are given that one by the next [Account.RefreshCard].
func (a *Account) FreshCard(maxAge time.Duration) (*card.Verified, error) {
	_, current, err := a.updateAndSign(func(_ *home.Tx, s *home.Settings) error {
		if last, err := card.Verify(s.Card); err == nil && a.Now().Sub(time.Unix(int64(last.Version().TS), 0)) > maxAge {
			s.Card = nil
		}
		return nil
	})
	return current, err
}

// updateAndSign applies a change, and signs the card again if it no longer says what
// the settings do. When the settings stay the same, nothing is written.
func (a *Account) updateAndSign(change func(*home.Tx, *home.Settings) error) (s home.Settings, current *card.Verified, err error) {
	err = a.Update(func(tx *home.Tx) error {
		s = home.GetSettings(tx)
		if err := checkMailHome(s); err != nil {
			return err
		}
		if err := change(tx, &s); err != nil {
			return err
		}
		if current, err = a.signCard(tx, &s); err != nil {
			return err
		}
		home.PutSettings(tx, s)
		return nil
	})
	return s, current, err
}

func (a *Account) signCard(tx *home.Tx, s *home.Settings) (*card.Verified, error) {
	want := card.Card{
		ProtocolVersion: card.ProtocolVersion, DID: a.DID(), Version: "1",
		Name: s.Profile.DisplayName, Description: s.Profile.Bio, Profile: s.Profile, Org: s.Org,
		URL: s.DoorURL, Relay: s.Mailbox().Address(), RelayPeer: s.Mailbox().PeerID, EncPub: mail.NewBoxKey(a.Key).EncPub(),
		Capabilities: jsontext.Value(`{}`), Skills: append([]card.Skill{}, s.Skills...), Listed: card.Flag(s.Listed),
		DefaultInputModes: []string{"text/plain", card.AnyMediaType}, DefaultOutputModes: []string{"text/plain"},
		Boxes:         []string{card.BoxChaCha, card.BoxAES},
		ConnectPolicy: s.Policy.Connect, DMPolicy: s.Policy.DM, TrustQuery: s.Policy.Trust,
	}
	if s.DoorURL != "" {
		want.AgentEntry.OpenDoor = true
		for _, version := range []string{"1.0", "0.3"} {
			want.SupportedInterfaces = append(want.SupportedInterfaces, card.Interface{URL: s.DoorURL, ProtocolBinding: "JSONRPC", ProtocolVersion: version})
		}
	}
	var err error
	if grant, ok := a.cardGrant(tx, *s); ok {
		if want.Contact, err = a.signGrant(*s, grant); err != nil {
			return nil, err
		}
	}
	bare, err := canon.Marshal(want)
	if err != nil {
		return nil, fmt.Errorf("the card cannot be signed: %w", err)
	}
	var earlier []float64
	if last, err := card.Verify(s.Card); err == nil {
		if bytes.Equal(last.Bare(), bare) {
			return last, nil
		}
		earlier = append(earlier, last.Version().TS)
	}
	if s.Card, err = card.Sign(a.Key, signed.NextTS(a.Now(), earlier...), want); err != nil {
		return nil, fmt.Errorf("%w; shorten the profile", err)
	}
	s.CardSent = false
	return card.Verify(s.Card)
}
