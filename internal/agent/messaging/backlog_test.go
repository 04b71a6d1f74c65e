package messaging

import (
	"testing"
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

func TestABacklogDoesNotSlowOtherMail(t *testing.T) {
	const backlog = 10 * outbox.ScanRate
	w := newTown(t)
	ana, ben := w.friends()
	absent := did.NewKey().DID()
	testkit.Must(t, ben.Update(func(tx *home.Tx) error {
		for seq := range uint64(backlog) {
			attempt := outbox.Attempt{To: absent, Seq: seq, Status: outbox.Queued, Retry: outbox.Retry{Expires: ben.Now().Add(day)}}
			attempt.Later(ben.Now(), time.Hour, time.Hour)
			schedule.Put(tx, home.PeerKey(absent, home.SeqKey(seq)), attempt)
		}
		return nil
	}))
	work, start := outbox.Watcher{Outbox: ben.Outbox, Changes: ben.changes}, time.Now()
	want := func(after time.Duration, read int, due did.DID) {
		t.Helper()
		if found := must(work.Due(start.Add(after)))(t); found.Read != read || (!due.IsZero() && !found.Peers[due]) {
			t.Fatalf("after %s it read %d records and found %v, want %d and %v", after, found.Read, found.Peers, read, due)
		}
	}
	want(0, backlog, did.DID{})
	want(2*time.Second, 0, did.DID{})

	ana.write(ben, "hello")
	testkit.Must(t, ben.receiver.Fetch(t.Context()))
	const answers = 2 // To the redeem and to the message.
	want(3*time.Second, answers, ana.DID())

	w.pass(2 * time.Hour)
	want(10*time.Second, backlog+answers, absent)
}
