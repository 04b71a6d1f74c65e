package mailbox_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"relayd/internal/relay/store"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/api"
)

// failWrites makes this process's descriptor of a file read-only, as a failing card does to its file system.
func failWrites(t *testing.T, path string) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	testkit.Must(t, err)
	for _, link := range descriptors {
		if target, _ := os.Readlink(link); target == path {
			readOnly, err := os.Open(path)
			testkit.Must(t, err)
			fd, _ := strconv.Atoi(filepath.Base(link))
			testkit.Must(t, unix.Dup3(int(readOnly.Fd()), fd, unix.O_CLOEXEC))
			testkit.Must(t, readOnly.Close())
			return
		}
	}
	t.Fatalf("%s is not open", path)
}

func TestAPollFailsIfADamagedMessageCannotBeDropped(t *testing.T) {
	for _, behind := range []bool{false, true} {
		r := home(t)
		r.send("damaged", 100).want(t, "")
		if behind {
			r.send("whole", 100).want(t, "")
		}
		path := filepath.Join(r.db.Dir(), store.FileName)
		testkit.Corrupt(t, path, wiretest.Item(sender, owner.DID(), "damaged", 100).Blob)
		failWrites(t, path)
		if behind {
			wantWaiting(t, r, "whole")
		} else {
			r.listen("25").want(t, api.Internal)
		}
	}
}
