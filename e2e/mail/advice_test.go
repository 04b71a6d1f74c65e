package mail_test

import (
	"strings"
	"testing"

	"relayd/internal/testkit"
)

// notes runs a command that must succeed, and returns its stderr.
func (u *user) notes(args ...string) string {
	u.t.Helper()
	_, stderr, err := u.Try(u.t, args...)
	if err != nil {
		u.t.Fatalf("%v: %v\n%s", args, err, stderr)
	}
	return stderr
}

func TestAReceiptThatCannotBeSentIsReportedOnce(t *testing.T) {
	t.Parallel()
	here, there := testkit.StartRelay(t), testkit.StartRelay(t)
	ana, ben := newUser(t, here.URL), newUser(t, there.URL)
	ben.run("contact", "approve", ana.did)
	ana.run("contact", "dm", there.URL+"/card/"+ben.did, "hello")
	wantText(t, ben.notes("inbox"), ana.did+" has no receipt yet", "--allow-private")
	if notes := ben.notes("inbox"); strings.Contains(notes, "receipt") {
		t.Errorf("it is reported again:\n%s", notes)
	}
	ben.run("--allow-private", "inbox")
	ana.wantStatuses("delivered")
}
