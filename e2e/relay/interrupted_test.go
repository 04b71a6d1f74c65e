package relay_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"relayd/internal/relay/admin"
	"relayd/internal/relay/store"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
)

const renames = "?rename,?renameat,?renameat2"

// killAt runs a command, and kills it as it begins the first of some system
// calls, or the first of them that names path.
func killAt(t *testing.T, calls, path string, args ...string) {
	t.Helper()
	argv := []string{testkit.Need(t, "strace"), "-f", "-qq", "-e", "trace=" + calls, "-e", "inject=" + calls + ":signal=KILL"}
	if path != "" {
		argv = append(argv, "-P", path)
	}
	_, log, err := testkit.CLI{Argv: append(argv, testkit.Binary(t))}.Try(t, args...)
	if err == nil || !strings.Contains(log, "killed by SIGKILL") {
		t.Fatalf("it was not killed at %s of %q: %v\n%s", calls, path, err, log)
	}
}

func wantNoFile(t *testing.T, dir, pattern string) {
	t.Helper()
	if found, err := filepath.Glob(filepath.Join(dir, pattern)); err != nil || len(found) > 0 {
		t.Fatalf("%q is left: %v", found, err)
	}
}

// savedRelay returns the backup of a relay that serves page, and its peer ID.
func savedRelay(t *testing.T, page string) (file, peerID string) {
	r, file := start(t), filepath.Join(t.TempDir(), "backup.tar.gz")
	defer r.Stop(t)
	r.publish(t, author, 1, page).Want(t, http.StatusOK)
	r.Run(t, "admin", "backup", file)
	return file, r.peerID(t)
}

func (r relay) wantRelay(t *testing.T, peerID, page string) {
	t.Helper()
	r.wantPage(t, author, page)
	if got := r.peerID(t); got != peerID {
		t.Fatalf("the peer ID is %s, want %s", got, peerID)
	}
}

func TestARestoreKilledAfterItsCheckIsFinishedAtTheNextStart(t *testing.T) {
	t.Parallel()
	saved, savedID := savedRelay(t, "saved")
	for _, step := range []struct{ calls, path string }{
		{renames, "relay.db"},
		{renames, "blobs"},
		{renames, "peer.key"},
		{renames, "new/peer.key"},
		{renames, "new/blobs"},
		{renames, "new/relay.db"},
		{"unlinkat", "new"},
		{"unlinkat", ""},
	} {
		r := start(t)
		r.publish(t, author, 2, "replaced").Want(t, http.StatusOK)
		r.Stop(t)
		oldKey, oldDB := testkit.ReadFile(t, r.Data, "peer.key"), testkit.ReadFile(t, r.dbPath())
		killAt(t, step.calls, filepath.Join(r.Data, "restore-checked", step.path), "admin", "restore", saved, "--data", r.Data)
		r.Start(t)
		r.wantRelay(t, savedID, "saved")
		wantNoFile(t, r.Data, "restor*")
		kept := store.KeptByRestores(r.Data)
		if len(kept) != 1 || !bytes.Equal(testkit.ReadFile(t, kept[0], "peer.key"), oldKey) || !bytes.Equal(testkit.ReadFile(t, kept[0], store.FileName), oldDB) {
			t.Fatalf("after a kill at %+v, the old files are not in %q", step, kept)
		}
		if report, _, _ := r.CLI.Try(t, "doctor", "--data", r.Data); !strings.Contains(report, kept[0]) {
			t.Fatalf("doctor does not name %s:\n%s", kept[0], report)
		}
		r.Stop(t)
	}
}

func TestARestoreKilledBeforeItsCheckIsNotTakenForDone(t *testing.T) {
	t.Parallel()
	saved, savedID := savedRelay(t, "saved")
	r := start(t)
	r.publish(t, author, 2, "old").Want(t, http.StatusOK)
	oldID, restore := r.peerID(t), []string{"admin", "restore", saved, "--data", r.Data}
	r.Stop(t)
	killAt(t, renames, filepath.Join(r.Data, "restore-checked"), restore...)
	r.Start(t)
	r.wantRelay(t, oldID, "old")
	wantNoFile(t, r.Data, "restoring-*/*")
	if report, _, err := r.CLI.Try(t, "doctor", "--data", r.Data); err == nil || !strings.Contains(report, "a restore was interrupted") {
		t.Fatalf("doctor ended with %v:\n%s", err, report)
	}
	r.Stop(t)

	// On a new card there is no old relay to go back to.
	testkit.Must(t, os.RemoveAll(r.Data))
	killAt(t, renames, "", restore...)
	r.CLI.Fail(t, "run `relayd admin restore` again", append([]string{"serve"}, r.Args...)...)
	r.CLI.Run(t, restore...)
	r.Start(t)
	r.wantRelay(t, savedID, "saved")
	wantNoFile(t, r.Data, "*restor*")
}

func TestAKilledBackupOrCompactionLeavesNothing(t *testing.T) {
	t.Parallel()
	saved, _ := savedRelay(t, "saved")
	earlier, r := testkit.ReadFile(t, saved), start(t)
	r.publish(t, author, 1, "page").Want(t, http.StatusOK)
	id := r.peerID(t)
	killAt(t, "fsync", "", "admin", "backup", saved, "--data", r.Data)
	if !bytes.Equal(testkit.ReadFile(t, saved), earlier) {
		t.Fatal("the earlier backup was changed")
	}
	r.Run(t, "admin", "backup", saved) // Only some file systems need this to clear up.
	wantNoFile(t, filepath.Dir(saved), ".*")

	for _, calls := range []string{"pwrite64", renames} {
		r.Stop(t)
		killAt(t, calls, r.dbPath()+".compact", "admin", "compact", "--data", r.Data)
		r.Start(t)
		r.wantRelay(t, id, "page")
		wantNoFile(t, r.Data, "*.compact")
	}
}

func TestABackupStoppedHalfWayStopsNothingElse(t *testing.T) {
	t.Parallel()
	for _, disk := range []string{"with room for a copy of the database", "with none"} {
		t.Run(disk, func(t *testing.T) {
			dir := testkit.ShortDir(t)
			if disk == "with none" {
				dir = testkit.SmallDisk(t, "32m")
			}
			r, page := startIn(t, dir, "--max-sender", "16MiB"), wiretest.Noise("page", 100_000)
			r.postCard(t, author).Want(t, http.StatusOK)
			r.publish(t, author, 1, page).Want(t, http.StatusOK)
			for i := range 20 {
				r.send(t, author, strconv.Itoa(i), 300_000).Want(t, http.StatusOK)
			}
			resp, err := admin.Client(r.Data).Post("http://relayd/backup", "", nil)
			testkit.Must(t, err)
			defer resp.Body.Close()
			var archive bytes.Buffer
			_, err = io.CopyN(&archive, resp.Body, 1<<20)
			testkit.Must(t, err)

			for ts := range int64(8) { // More versions than the history keeps.
				r.publish(t, author, 2+ts, "later").Want(t, http.StatusOK)
				r.send(t, author, "later"+strconv.FormatInt(ts, 10), 300_000).Want(t, http.StatusOK)
				r.wantPage(t, author, "later")
				testkit.Get(t, r.URL+"/health").Want(t, http.StatusOK)
			}

			_, err = io.Copy(&archive, resp.Body)
			testkit.Must(t, err)
			folder := testkit.WriteFiles(t, testkit.ShortDir(t), map[string]string{"backup": archive.String()})
			r.CLI.Run(t, "admin", "restore", filepath.Join(folder, "backup"), "--data", folder)
			restored := startIn(t, folder)
			restored.wantRelay(t, r.peerID(t), page)
			if got := restored.storeHealth(t).Messages; got != 20 {
				t.Errorf("the backup holds %d messages", got)
			}
		})
	}
}
