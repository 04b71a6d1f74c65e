package consent_test

import (
	"strings"
	"testing"

	"relayd/internal/agent/consent"
	"relayd/internal/wire/mail"
)

// The table itself is tested through a relay, in package channel.
func TestTheBoundsFallOnStrangersAlone(t *testing.T) {
	rate := consent.Verdict{Action: consent.Refuse, Code: mail.CodeRate}
	for from, want := range map[consent.Sender]consent.Verdict{
		{Granted: true, Today: consent.MaxDaily - 1}:              {Action: consent.Hold},
		{Granted: true, Today: consent.MaxDaily}:                  rate,
		{Granted: true, Crowded: true}:                            rate,
		{Granted: true, Crowded: true, Standing: consent.Pending}: {Action: consent.Hold},
		{Standing: consent.Contact, Today: 1000, Crowded: true}:   {Action: consent.Accept},
	} {
		if got := consent.Default.Message(from); got != want {
			t.Errorf("%+v: got %+v, want %+v", from, got, want)
		}
	}
}

func TestPoliciesAsTyped(t *testing.T) {
	got, err := consent.Default.With(consent.Policy{DM: " Gate "})
	if want := (consent.Policy{Connect: consent.Filtered, DM: consent.Gate, Trust: consent.Self}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := got.With(consent.Policy{Connect: "gate"}); err == nil || !strings.Contains(err.Error(), "filtered, open, closed") {
		t.Errorf("got %v", err)
	}
}
