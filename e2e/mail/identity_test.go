package mail_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"relayd/internal/testkit"
)

func TestKeysArePrivateAndNeverOverwritten(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	ana, other := newUser(t, relay.URL), newUser(t, relay.URL)
	export := filepath.Join(ana.home, "default", "export.txt")
	ana.run("identity", "export", "--out", export)
	publish(ana, "page")
	testkit.Must(t, filepath.Walk(filepath.Join(ana.home, "default"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))

	other.Fail(t, "never overwritten", "identity", "export", "--out", export)
	other.Fail(t, "never overwritten", "identity", "import", export)
	other.Fail(t, "never overwritten", "identity", "import", export, "--take-mail")
	other.Fail(t, "relayd move", "init", "--relay", "http://"+testkit.FreeAddr(t))
	if got := report[identity](other, "init", "--relay", relay.URL).DID; got != other.did {
		t.Errorf("init again made %s", got)
	}
	if got := report[identity](other, "--as", "second", "identity", "import", export).DID; got != ana.did {
		t.Errorf("the export now holds %s", got)
	}
}

func TestAnImportOnlyPublishesUntilItTakesTheMail(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	ana, ben := friends(t, relay.URL)
	stranger, laptop := newUser(t, relay.URL), newHome(t)
	export := ben.run("identity", "export")
	ana.dm(ben, "hello")
	stranger.dm(ben, "with the old grant")

	laptop.withInput(export, "identity", "import")
	publish(laptop, "from the laptop")
	for _, args := range [][]string{{"inbox"}, {"agent"}, {"contact", "dm", ana.did, "hi"}, {"profile", "set", "--bio", "x"}} {
		laptop.Fail(t, "--take-mail", args...)
	}
	laptop.withInput(export, "identity", "import", "--take-mail")
	laptop.wantInbox("hello")
	stranger.wantStatuses("held")
}

func TestAKeyAloneIsEnoughToStartAgain(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	ana, ben := newUser(t, relay.URL), newUser(t, relay.URL)
	ben.run("profile", "set", "--bio", "a newer card")
	testkit.Must(t, os.Remove(filepath.Join(ben.home, "default", "agent.db")))
	ben.Fail(t, "relayd init", "inbox")
	ben.run("init", "--relay", relay.URL)
	ana.dm(ben, "hello")
	ben.run("contact", "approve", ana.did)
	ben.wantInbox("hello")
}

func TestWhoamiAndTheCardLearnOfANewPublicAddress(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t, "--publish", "open")
	ana := newUser(t, relay.URL)
	relay.Stop(t)
	relay.Args = append(relay.Args, "--public-url", "https://relay.example")
	relay.Start(t)
	wantText(t, report[identity](ana, "whoami").URL, "https://relay.example/")
	wantText(t, testkit.Get(t, relay.URL+"/card/"+ana.did).Body, `"relay":"https://relay.example"`)
}
