package mesh_test

import (
	"net/http"
	"strings"
	"testing"

	"relayd/internal/agent/home"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

func upload(t testing.TB, to *testkit.Relay, key did.Key, ts int64, files ...string) {
	t.Helper()
	m, blobs := wiretest.Manifest(t, key, ts, files...)
	wiretest.Upload(t, to.URL, m, blobs).Want(t, http.StatusOK)
}

func hasBlobs(t testing.TB, r *testkit.Relay, n int) {
	t.Helper()
	testkit.Eventually(t, "the relay has its blobs", func() bool { return len(testkit.BlobFiles(t, r.Data)) == n })
}

func TestAGatewayFetchesOnlyTheBlobsThatAreRead(t *testing.T) {
	t.Parallel()
	gateway := listening(t)
	host, large, small := member(t, gateway), did.NewKey(), did.NewKey()
	video := wiretest.Noise("video", 9<<20)
	upload(t, host, large, 1, site.Index, "front", "a.txt", "old", "video.mp4", video)
	serves(t, gateway, large.DID(), "front")
	url := gateway.URL + "/" + large.DID().ZKey()
	if got := testkit.Get(t, url+"/video.mp4", "Range", "bytes=-100").Want(t, http.StatusPartialContent); got.Body != video[len(video)-100:] {
		t.Fatal("the end of the video has other bytes")
	}
	hasBlobs(t, gateway, 2)

	// The gateway's manifest may still count as fresh, and names a blob that the host no longer offers.
	upload(t, host, large, 2, site.Index, "front", "a.txt", "new", "video.mp4", video)
	if got := testkit.Get(t, url+"/a.txt"); got.Body != "new" {
		t.Fatalf("got %+v", got)
	}

	upload(t, host, small, 1, site.Index, "small", "unread.txt", "unread")
	serves(t, gateway, small.DID(), "small")
	hasBlobs(t, gateway, 5)
	host.Kill()
	testkit.Get(t, gateway.URL+"/"+small.DID().ZKey()+"/unread.txt").Want(t, http.StatusOK)
	testkit.Get(t, url+"/video.mp4", "Range", "bytes=0-9").Want(t, http.StatusBadGateway)
}

func TestAMirrorThatCannotTakeAVersionSaysSo(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string][]string{"manifest": {"--max-site-total", "100KiB"}, "envelope": {"--max-site", "100KiB"}, "quota": {"--max-store", "100KiB"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mirror := listening(t, limit...)
			host, key := member(t, mirror), did.NewKey()
			upload(t, host, key, 1, site.Index, "old")
			mirror.Run(t, "admin", "mirror", key.DID().String())
			testkit.Eventually(t, "the host knows of its mirror", func() bool { return len(resolve(t, host, key.DID()).Holders) == 1 })
			serves(t, mirror, key.DID(), "old")
			if name == "envelope" {
				publish(t, host, key, 2, noise(200<<10))
			} else {
				upload(t, host, key, 2, site.Index, noise(200<<10))
			}
			reportsStale := func() bool {
				out, _, _ := mirror.CLI.Try(t, "status", "--data", mirror.Data) // It reports, and then fails.
				return strings.Contains(out, "is stale, since a newer version could not be taken")
			}
			testkit.Eventually(t, "status says that the mirror is stale", reportsStale)
			if r := page(t, mirror, key.DID()); r.Body != "old" || !stale(r) {
				t.Fatalf("got %q with headers %v", r.Body, r.Header)
			}
			upload(t, host, key, 3, site.Index, "fits again")
			serves(t, mirror, key.DID(), "fits again")
			testkit.Eventually(t, "status is well again", func() bool { return !reportsStale() })
		})
	}
}

func TestADamagedBlobIsRestoredFromAMirror(t *testing.T) {
	t.Parallel()
	mirror := listening(t)
	host, key := member(t, mirror), did.NewKey()
	upload(t, host, key, 1, site.Index, "front", "other.txt", "other")
	mirror.Run(t, "admin", "mirror", key.DID().String())
	hasBlobs(t, mirror, 2)
	testkit.CorruptBlob(t, host.Data, "front")
	serves(t, host, key.DID(), "front")
	host.WaitFor(t, "restored from another holder")
	hasBlobs(t, host, 2)
}

func TestRevokingASiteKeyBeatsAThiefOnEveryRelay(t *testing.T) {
	t.Parallel()
	gateway := listening(t)
	host, mirror, away, owner := member(t, gateway), member(t, gateway), member(t, gateway), testkit.NewUser(t)
	owner.Run(t, "init", "--relay", host.URL)
	folder := func(text string) string {
		return testkit.WriteFiles(t, t.TempDir(), map[string]string{site.Index: "<!doctype html><title>Bakery</title>", "news.txt": text})
	}
	owner.Run(t, "publish", folder("the owner's"))
	var made struct {
		Secret string  `json:"secret"`
		DID    did.DID `json:"did"`
	}
	owner.JSON(t, &made, "site", "key", "new")
	everyRelayShows := func(text string, relays ...*testkit.Relay) {
		t.Helper()
		for _, r := range relays {
			testkit.Eventually(t, "each relay shows "+text, func() bool { return testkit.Get(t, r.URL+"/"+made.DID.ZKey()+"/news.txt").Body == text })
		}
	}
	for _, r := range []*testkit.Relay{mirror, away} {
		r.Run(t, "admin", "mirror", made.DID.String())
	}
	testkit.Eventually(t, "the host knows of its mirrors", func() bool { return len(resolve(t, host, made.DID).Holders) == 2 })

	blobs := wiretest.Blobs{}
	secret, err := home.ParseSiteSecret([]byte(made.Secret))
	testkit.Must(t, err)
	signer := secret.Signer
	stolen, err := site.SignManifest(signer, 99_999_999_999, signer.SiteKey.Epoch(), site.Listing{Files: blobs.Add("news.txt", "the thief's")}, "")
	testkit.Must(t, err)
	wiretest.Upload(t, host.URL, stolen, blobs).Want(t, http.StatusOK)
	all := []*testkit.Relay{host, mirror, away, gateway}
	everyRelayShows("the thief's", all...)

	away.Stop(t) // It comes back with the thief's version, whose ts is the greater.
	owner.Run(t, "site", "key", "revoke")
	everyRelayShows("the owner's", host, mirror, gateway)
	away.Start(t)
	everyRelayShows("the owner's", away)
	for _, r := range all {
		wiretest.Upload(t, r.URL, stolen, blobs).Want(t, http.StatusForbidden)
	}
	owner.Run(t, "publish", folder("as before"))
	everyRelayShows("as before", all...)
}
