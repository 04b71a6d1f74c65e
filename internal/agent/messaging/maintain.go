package messaging

import (
	"context"
	"fmt"
	"time"

	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/agent/messaging/inbox"
)

const sweepInterval = 24 * time.Hour

// maintain removes what has run out, and sends the card where it is owed. Call it
// only after the relay has accepted a listen token: that shows that our clock is
// right, so nothing expires by mistake.
func (s *Service) maintain(ctx context.Context) error {
	daily := false
	err := s.Account.Update(func(tx *home.Tx) error {
		s.Outbox.Expire(tx)
		conversation.CatchUp(tx)
		if keep := home.Self.Get(tx).KeepMailSeconds; keep > 0 {
			conversation.DeleteOlder(tx, s.Account.Now().Add(-time.Duration(keep)*time.Second))
		}
		if daily = s.Account.Now().Sub(inbox.LastSweep(tx)).Abs() >= sweepInterval; daily {
			s.Outbox.Sweep(tx)
			s.forgetOldStrangers(tx)
			s.Inbox.Sweep(tx)
			s.Devices.Sweep(tx)
			home.SweepAttachments(tx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.Account.RefreshCard(ctx, daily || s.Account.MailAddressChanged(ctx)); err != nil {
		return fmt.Errorf("the card is not published: %w", err)
	}
	if daily {
		_ = s.postSenders(ctx, true) // This only mends a relay that has lost them, or was upgraded.
	}
	return nil
}

func (s *Service) forgetOldStrangers(tx *home.Tx) {
	for _, standing := range []consent.Standing{consent.Unknown, consent.Pending, consent.Connected} {
		for id := range contacts.With(tx, standing) {
			peer := home.GetPeer(tx, id)
			if s.Account.Now().Sub(peer.Since) <= consent.StrangerLife {
				continue
			}
			if standing == consent.Pending {
				// The sender learns of it from the receipt of its next repeat.
				s.dismiss(tx, consent.Unknown, id)
			}
			home.DeletePeer(tx, id)
		}
	}
}
