package relay_test

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"relayd/internal/relay/admin"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/api"
	"relayd/internal/wire/site"
)

// testdata/format2 is a data folder and its backup, with a site in each state
// that format 2 can hold. Like format1, it must never be written again.
const format2 = "testdata/format2"

func TestFormat2StillOpens(t *testing.T) {
	t.Parallel()
	copied, restored := testkit.ShortDir(t), testkit.ShortDir(t)
	testkit.Must(t, os.CopyFS(copied, os.DirFS(format2)))
	testkit.CLI{}.Run(t, "admin", "restore", format2+"/backup.tar.gz", "--data", restored)
	for _, dir := range []string{copied, restored} {
		r := startIn(t, dir)
		if report := decode[admin.CheckReport](t, r.Run(t, "admin", "check", "--json")); report.Sites != 4 || report.Cards != 1 {
			t.Errorf("got %+v", report)
		}
		r.wantWaiting(t, "a")
		wantFormat2History(t, r)
		r.wantPage(t, other, "an envelope")

		partial := wiretest.Key("partial")
		r.wantPage(t, partial, "fetched")
		refusal(t, testkit.Get(t, r.pageURL(partial)+"unread.txt"), http.StatusBadGateway, api.NoHolder)

		withKey := wiretest.Key("with a key")
		r.wantPage(t, withKey, "by the key")
		revoked, _ := wiretest.KeyManifest(t, withKey, sender, format1TS+9, 1, site.Index, "by the key")
		refusal(t, r.post(t, "/site", revoked.Bytes()), http.StatusForbidden, api.NotAllowed)
		revocation, _ := wiretest.Revocation(t, withKey, format1TS+1, 3, site.Index, "not sent")
		r.post(t, "/site", revocation.Bytes()).Want(t, http.StatusConflict)
		r.wantPage(t, withKey, "by the owner")
	}
}

func wantFormat2History(t *testing.T, r relay) {
	page, token := strings.Repeat("<p>Fresh bread.</p>\n", 100), bearer(author, time.Now(), r.URL)
	r.wantPage(t, author, page)
	if got := testkit.Get(t, r.siteURL(author)); got.Body != string(wiretest.Site(t, author, format1TS+1, site.Index, page).Bytes()) {
		t.Errorf("the twin: %.200s", got.Body)
	}
	if got := decode[api.History](t, testkit.Get(t, r.URL+"/history/"+author.DID().String(), token...).Body); len(got.Manifests) != 1 {
		t.Errorf("the history: %s", got.Manifests)
	}
	testkit.Get(t, r.blobURL(author, "earlier"), token...).Want(t, http.StatusOK)

	blobs := wiretest.Blobs{}
	last := blobs.Add("b", "still to come")["b"].Hashes[0]
	r.post(t, "/blobs/"+author.DID().String(), blobs.Tar(t, last)).Want(t, http.StatusOK)
	r.wantPage(t, author, "pending")
}
