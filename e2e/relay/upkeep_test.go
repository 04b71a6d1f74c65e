package relay_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"relayd/internal/relay/admin"
	"relayd/internal/relay/appliance/backup"
	"relayd/internal/relay/store"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

// fillWithMail sends until the store is full, and returns the IDs that it took.
func (r relay) fillWithMail(t *testing.T) (ids []string) {
	t.Helper()
	for {
		id := strconv.Itoa(len(ids))
		if resp := r.send(t, author, id, 30_000); resp.Status != http.StatusOK {
			refusal(t, resp, http.StatusInsufficientStorage, api.StoreFull)
			return ids
		}
		ids = append(ids, id)
	}
}

func TestAFullStoreRefusesWritesAndRecovers(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("large ", 50_000)
	for _, cause := range []string{"quota", "mail fills the disk", "another program fills the disk"} {
		t.Run(cause, func(t *testing.T) {
			var r relay
			if cause == "quota" {
				r = start(t, "--max-store", "1MiB")
			} else {
				r = startIn(t, testkit.SmallDisk(t, "8m"), "--max-sender", "16MiB")
			}
			r.postCard(t, author).Want(t, http.StatusOK)
			r.publish(t, author, 1, "page").Want(t, http.StatusOK)
			r.send(t, author, "first", 10).Want(t, http.StatusOK)
			free := func() {}
			if strings.HasPrefix(cause, "another") {
				free = testkit.FillDisk(t, r.Data)
			}
			ids := append([]string{"first"}, r.fillWithMail(t)...)
			refusal(t, r.publish(t, author, 2, large), http.StatusInsufficientStorage, api.StoreFull)
			if h := r.storeHealth(t); h.QuotaFull != (cause == "quota") || h.DiskFull == h.QuotaFull {
				t.Errorf("status says %+v", h)
			}
			r.wantPage(t, author, "page")
			r.wantWaiting(t, ids...)

			r.Kill() // It must start again with no room, too.
			r.Start(t)
			r.wantPage(t, author, "page")
			r.ack(t, author, ids...)
			r.wantWaiting(t)

			free()
			r.publish(t, author, 2, large).Want(t, http.StatusOK)
			r.wantPage(t, author, large)
			r.send(t, author, "after", 30_000).Want(t, http.StatusOK)
			if h := r.storeHealth(t); h.QuotaFull || h.DiskFull {
				t.Errorf("with room again, status says %+v", h)
			}
			r.Run(t, "admin", "check")
		})
	}
}

func TestAnUploadMayBeLargerThanWhatIsFreeBesideTheDatabase(t *testing.T) {
	t.Parallel()
	r := startIn(t, testkit.SmallDisk(t, "16m"), "--max-sender", "16MiB")
	r.postCard(t, other).Want(t, http.StatusOK)
	for i := range 10 {
		r.send(t, other, strconv.Itoa(i), 300_000).Want(t, http.StatusOK)
	}
	r.Run(t, "admin", "remove", other.DID().String())
	little := filepath.Join(testkit.WriteFiles(t, r.Data, map[string]string{"little": strings.Repeat("x", 50_000)}), "little")
	testkit.FillDisk(t, r.Data)
	testkit.Must(t, os.Remove(little))
	for ts := range int64(2) {
		page := wiretest.Noise(strconv.FormatInt(ts, 10), 200_000)
		r.publish(t, author, ts, page).Want(t, http.StatusOK)
		r.wantPage(t, author, page)
	}
}

func TestADamagedDatabaseHasAWayBack(t *testing.T) {
	t.Parallel()
	r, saved := start(t), filepath.Join(t.TempDir(), "backup.tar.gz")
	page := strings.Repeat("a long page ", 10_000)
	r.publish(t, author, 1, page).Want(t, http.StatusOK)
	r.Run(t, "admin", "backup", saved)
	r.CLI.Fail(t, "stop the relay", "admin", "restore", saved, "--data", r.Data)
	r.Stop(t)
	whole, header := testkit.ReadFile(t, r.dbPath()), 2*os.Getpagesize()
	for _, damaged := range [][]byte{
		{}, whole[:100], whole[:header], whole[:3*header/2], make([]byte, len(whole)),
		slices.Concat(make([]byte, header), whole[header:]), slices.Concat(whole[:header], make([]byte, len(whole)-header)),
	} {
		testkit.Must(t, os.WriteFile(r.dbPath(), damaged, 0o600))
		r.wantNoStart(t, "It has been left as it is. Run `relayd admin restore BACKUP --data "+r.Data)
		r.CLI.Fail(t, "the database is damaged", "admin", "backup", saved, "--data", r.Data)
		var restored backup.Restored
		r.CLI.JSON(t, &restored, "admin", "restore", saved, "--data", r.Data)
		if !bytes.Equal(testkit.ReadFile(t, restored.KeptIn, store.FileName), damaged) {
			t.Fatal("the damaged file was not kept")
		}
	}
	r.Start(t)
	r.wantPage(t, author, page)

	testkit.Must(t, os.Truncate(r.dbPath(), int64(header)))
	r.wantPage(t, author, page) // It has been verified, and its blobs are not in the database.
	refusal(t, testkit.Get(t, r.pageURL(other)), http.StatusInternalServerError, api.Damaged)
	refusal(t, r.publish(t, other, 1, "page"), http.StatusInternalServerError, api.Damaged)
	testkit.Get(t, r.URL+"/health").Want(t, http.StatusInternalServerError)
}

// A load is newcomers who each post a card and a site and are sent a message.
type load struct {
	// done counts, for each of its workers, those for whom all three were acknowledged.
	done [4]atomic.Int64
	stop func()
}

func newcomer(worker int, n int64) did.Key {
	return wiretest.Key(strconv.Itoa(worker) + "." + strconv.FormatInt(n, 10))
}

func (r relay) startLoad(t *testing.T) *load {
	var stopping atomic.Bool
	var workers sync.WaitGroup
	l := &load{stop: func() { stopping.Store(true); workers.Wait() }}
	t.Cleanup(l.stop)
	for w := range l.done {
		workers.Go(func() {
			for ; !stopping.Load(); l.done[w].Add(1) {
				key := newcomer(w, l.done[w].Load())
				for _, post := range []struct {
					path string
					body []byte
				}{
					{"/card", wiretest.Card(t, key, 1, card.Card{}).Bytes()}, {"/site", envelope(t, key, 1, key.DID().String())},
					{"/send", encode(t, wiretest.Item(sender, key.DID(), "welcome", 1000))},
				} {
					if resp, err := testkit.TryHTTP(http.MethodPost, r.URL+post.path, post.body); resp.Status != http.StatusOK {
						t.Errorf("POST %s: %+v, %v", post.path, resp, err)
						return
					}
				}
			}
		})
	}
	testkit.Eventually(t, "the load is under way", func() bool { return len(l.served()) >= 40 || t.Failed() })
	return l
}

func (l *load) served() (keys []did.Key) {
	for w := range l.done {
		for n := range l.done[w].Load() {
			keys = append(keys, newcomer(w, n))
		}
	}
	return keys
}

func (r relay) wantNewcomers(t *testing.T, keys []did.Key) {
	t.Helper()
	for _, key := range keys {
		r.wantPage(t, key, key.DID().String())
		testkit.Get(t, r.URL+"/card/"+key.DID().String()).Want(t, http.StatusOK)
		if got := r.waiting(t, key); !slices.Equal(got, []string{"welcome"}) {
			t.Fatalf("%q is waiting for %s", got, key.DID())
		}
	}
	r.Run(t, "admin", "check")
}

func TestABackupUnderLoadRestoresOnAnEmptyMachine(t *testing.T) {
	t.Parallel()
	r, saved := start(t), filepath.Join(t.TempDir(), "backup.tar.gz")
	busy := r.startLoad(t)
	before := busy.served()
	r.Run(t, "admin", "backup", saved)
	busy.stop()

	empty := filepath.Join(testkit.ShortDir(t), "new")
	r.CLI.Run(t, "admin", "restore", saved, "--data", empty)
	restored := startIn(t, empty)
	restored.wantNewcomers(t, before)
	if id := restored.peerID(t); id == "" || id != r.peerID(t) {
		t.Fatalf("the peer ID is %q, and was %q", id, r.peerID(t))
	}
}

func TestCompactingUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, "--max-sender", "16MiB")
	r.postCard(t, author).Want(t, http.StatusOK)
	for i := range 20 {
		r.send(t, author, strconv.Itoa(i), 300_000).Want(t, http.StatusOK)
	}
	r.Run(t, "admin", "remove", author.DID().String())
	busy := r.startLoad(t)
	var sizes admin.CompactReport
	r.CLI.JSON(t, &sizes, "admin", "compact", "--data", r.Data)
	busy.stop()
	if sizes.After >= sizes.Before {
		t.Errorf("got %+v", sizes)
	}
	r.Kill()
	r.Start(t)
	r.wantNewcomers(t, busy.served())
}
