package mail_test

import (
	"slices"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/signed"
)

func TestTheLongestSenderListsFitTheirLimit(t *testing.T) {
	key, other := wiretest.Key("owner"), wiretest.Key("other").DID()
	lists := mail.Senders{Known: slices.Repeat([]did.DID{other}, mail.MaxSenders-1), Blocked: []did.DID{key.DID()}}
	document, err := mail.SignSenders(key, 7, lists)
	testkit.Must(t, err)
	v, err := mail.VerifySenders(document)
	testkit.Must(t, err)
	if got := v.Lists(); len(document) > mail.MaxSendersBytes || v.DID() != key.DID() || v.Version().TS != 7 ||
		!slices.Equal(got.Known, lists.Known) || !slices.Equal(got.Blocked, lists.Blocked) {
		t.Fatalf("%d bytes, of %s at %v", len(document), v.DID(), v.Version())
	}
	lists.Blocked = append(lists.Blocked, other)
	_, err = mail.SignSenders(key, 7, lists)
	testkit.Refused(t, err, "the limit is 10000")
}

func TestSenderListsHoldOnlyDIDs(t *testing.T) {
	key := wiretest.Key("owner")
	for _, known := range []any{[]string{""}, []any{nil}, []string{"someone"}, "everyone"} {
		document, err := signed.Sign(key, map[string]any{"v": 1, "typ": "senders", "did": key.DID(), "ts": 1, "known": known})
		testkit.Must(t, err)
		if _, err := mail.VerifySenders(document); err == nil {
			t.Errorf("%#v was taken for a list", known)
		}
	}
}
