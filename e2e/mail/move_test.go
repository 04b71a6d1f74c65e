package mail_test

import (
	"net/http"
	"testing"

	"relayd/internal/testkit"
)

func publish(u *user, text string) {
	u.run("publish", testkit.WriteFiles(u.t, u.t.TempDir(), map[string]string{"index.html": "<!doctype html><title>" + text + "</title>"}))
}

func TestMovingFromARelayThatIsDownAndReturns(t *testing.T) {
	t.Parallel()
	old, next := testkit.StartRelay(t), testkit.StartRelay(t)
	ana, ben := friends(t, old.URL)
	ana.Env = append(ana.Env, "RELAYD_ALLOW_PRIVATE=true")
	ben.Env = append(ben.Env, "RELAYD_ALLOW_PRIVATE=true")
	publish(ben, "Ben's page")
	ana.dm(ben, "before")
	old.Stop(t)

	moved := report[identity](ben, "move", next.URL)
	wantText(t, testkit.Get(t, moved.URL+"/").Want(t, http.StatusOK).Body, "Ben's page")
	old.Start(t)
	ana.dm(ben, "while the old relay does not know")
	ben.wantInbox("before", "while the old relay does not know")
	// That fetch has told it, so it now sends Ana on.
	ana.dm(ben, "after")
	old.Stop(t)
	ben.wantInbox("before", "while the old relay does not know", "after")
}

func TestARunningAgentFollowsAMoveAndARefusedMoveChangesNothing(t *testing.T) {
	t.Parallel()
	old, next := testkit.StartRelay(t), testkit.StartRelay(t, "--publish", "allowlist")
	ana, ben := friends(t, old.URL)
	agent := ben.agent()
	ben.Fail(t, "nothing has moved", "move", next.URL)
	if got := report[identity](ben, "whoami").MailRelay; got != old.URL {
		t.Fatalf("the mail is at %s", got)
	}
	next.Run(t, "admin", "allow", ben.did)
	ben.run("move", next.URL)
	agent.WaitFor(t, ana.dm(ben, "hello", "--allow-private").MessageID)
}

func TestTheMailboxStaysUpWhileTheSitesRelayIsOff(t *testing.T) {
	t.Parallel()
	alwaysOn, pi := testkit.StartRelay(t), testkit.StartRelay(t)
	ana, ben := newUser(t, alwaysOn.URL), newUser(t, pi.URL, "--mail-relay", alwaysOn.URL)
	publish(ben, "at home")
	testkit.Get(t, alwaysOn.URL+"/site/"+ben.did).Want(t, http.StatusNotFound)
	pi.Stop(t)
	ana.dm(ben, "hello")
	ben.run("contact", "approve", ana.did)
	ben.wantInbox("hello")

	// A card that the site's relay misses must not get in the way of mail.
	ben.Fail(t, "saved here", "profile", "set", "--bio", "Away")
	ben.dm(ana, "still here")
	ben.wantInbox("hello")
	ana.wantInbox("still here")
}

func TestAMoveSaysWhereEachPartIs(t *testing.T) {
	t.Parallel()
	old, next := testkit.StartRelay(t), testkit.StartRelay(t)
	ben := newUser(t, old.URL)
	publish(ben, "hello")
	_, notes, err := ben.Try(t, "move", next.URL, "--mail-relay", old.URL)
	testkit.Must(t, err)
	wantText(t, notes, "mailbox are at "+old.URL, "site is at "+next.URL)
}
