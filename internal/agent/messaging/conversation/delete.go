package conversation

import (
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/did"
)

// maxDeletions bounds the messages that one [DeleteOlder] removes from each side, so
// that other processes are not locked out for long. The next call goes on.
const maxDeletions = 5000

// Forget deletes all that was delivered from a peer or written to it, with the
// attachments, and returns how many messages that was.
func Forget(tx *home.Tx, peer did.DID) (deleted int) {
	CatchUp(tx)
	changeEntries(tx, peer, func() {
		for key, e := range entries.Scan(tx, home.PeerKey(peer, "")) {
			if e.Out == 0 {
				inbox.Delete(tx, e.In)
			} else {
				outbox.Delete(tx, e.Out)
			}
			entries.Delete(tx, key)
			deleted++
		}
	})
	return deleted
}

// DeleteOlder deletes the mail from before a time, except what is still being sent.
func DeleteOlder(tx *home.Tx, cutoff time.Time) {
	CatchUp(tx)
	unindex := func(peer did.DID, position string) {
		changeEntries(tx, peer, func() { entries.Delete(tx, home.PeerKey(peer, position)) })
	}
	left := maxDeletions
	for seq, m := range inbox.After(tx, 0) {
		if left--; left < 0 || !m.Arrival().Before(cutoff) {
			break
		}
		inbox.Delete(tx, seq)
		unindex(m.Metadata.From, receivedPosition(seq))
	}
	left = maxDeletions
	for seq, out := range outbox.After(tx, 0) {
		if left == 0 || !out.Message.Time().Before(cutoff) {
			break
		}
		if out.Status.Final() {
			outbox.Delete(tx, seq)
			unindex(out.To(), sentPosition(out))
			left--
		}
	}
}

// Uncount frees the strangers' storage of what a new contact has sent.
func Uncount(tx *home.Tx, peer did.DID) {
	CatchUp(tx)
	for _, e := range entries.Scan(tx, home.PeerKey(peer, "")) {
		if e.In != 0 {
			inbox.Uncount(tx, e.In)
		}
	}
}
