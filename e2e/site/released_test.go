package site_test

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/site"
)

func released(t *testing.T, env ...string) testkit.CLI {
	return testkit.CLI{Argv: []string{testkit.ReleasedBinary(t)}, Env: append([]string{"RELAYD_HOME=" + t.TempDir()}, env...)}
}

// mixedSite has text that needs escapes, files that are not text, and a character
// that lies across two blobs.
func mixedSite(front string) files {
	return files{
		"index.html": front, "empty": "", "a b/é \"q\".txt": "tab\t\x01 \\ \u2028 😀\r\n", "latin.txt": "caf\xe9",
		"long.txt": strings.Repeat("a", site.BlobSize-2) + "😀", "photo.jpg": wiretest.Noise("photo", 2*mib+1),
	}
}

func TestReleasedReadersReadEverySiteThatFits(t *testing.T) {
	t.Parallel()
	const mesh = "--mesh-listen=/ip4/127.0.0.1/tcp/0"
	old := released(t)
	relay := testkit.StartRelay(t, mesh)
	gateway := old.StartRelay(t, mesh, "--peer", relay.Info(t).Addrs[0])
	me, given := newAuthor(t, relay), mixedSite("fits")
	me.newSiteKey(t) // From here on, the envelopes have an epoch.

	// The site is filled until its twin has exactly the greatest size.
	given["filler.txt"] = ""
	me.publish(t, folder(t, given))
	twinSize := func() int { return len(testkit.Get(t, relay.URL+"/site/"+me.DID).Want(t, http.StatusOK).Body) }
	given["filler.txt"] = strings.Repeat("x", int(site.DefaultLimits.Bytes)-twinSize())
	_, log, err := me.Try(t, "publish", folder(t, given))
	if err != nil || strings.Contains(log, "older relayd") || twinSize() != 8*mib {
		t.Fatalf("%v, with a twin of %d bytes: %s", err, twinSize(), log)
	}
	wantSaved(t, old, relay.URL+"/"+me.ZKey, given)
	testkit.Eventually(t, "the released gateway shows the site", func() bool {
		return testkit.Get(t, gateway.URL+"/"+me.ZKey+"/filler.txt").Body == given["filler.txt"]
	})
	wantSaved(t, me.CLI, gateway.URL+"/"+me.ZKey, given)

	// One byte more is the first version without a twin, and only that one warns.
	for _, wantWarning := range []bool{true, false} {
		given["filler.txt"] += "x"
		if _, log, err = me.Try(t, "publish", folder(t, given)); err != nil || strings.Contains(log, "older relayd") != wantWarning {
			t.Errorf("want a warning: %v; got %v: %s", wantWarning, err, log)
		}
	}
	old.Fail(t, "version 3 is unknown", "fetch", relay.URL+"/"+me.ZKey)
}

func TestAReleasedPublishStillWorks(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	me := newAuthor(t, relay)
	old := author{released(t, "RELAYD_IDENTITY="+me.Run(t, "identity", "export", "--key-only")), me.DID, me.ZKey}
	me.publish(t, folder(t, files{"index.html": "by the new client"}))
	ci := me.newSiteKey(t)
	me.Run(t, "site", "key", "revoke")

	given := mixedSite("by the released client")
	dir := folder(t, given)
	old.publish(t, dir, "--relay", relay.URL)
	wantSaved(t, me.CLI, me.DID, given)
	if !old.publish(t, dir, "--relay", relay.URL).Unchanged {
		t.Error("it does not know its own site")
	}
	// Its envelope has no epoch, and the revocation stands all the same.
	ci.Fail(t, "revoked", "publish", folder(t, files{"index.html": "by the revoked key"}))
	old.Run(t, "unpublish", "--relay", relay.URL)
	testkit.Get(t, relay.URL+"/"+me.ZKey+"/").Want(t, http.StatusGone)
}

func TestPublishingToAReleasedRelay(t *testing.T) {
	t.Parallel()
	old, current := released(t).StartRelay(t), testkit.StartRelay(t)
	me, given := newAuthor(t, old), mixedSite("small")
	dir := folder(t, given)
	first := me.send(t, "publish", dir)
	if envelope := testkit.Get(t, old.URL+"/site/"+me.DID).Body; first.SentBytes != int64(len(envelope)) || first.OriginURL != "" {
		t.Errorf("the envelope has %d bytes; got %+v", len(envelope), first)
	}
	wantSaved(t, me.CLI, first.URL, given)
	for _, publisher := range []author{me, me.withSecret(t, me.Run(t, "identity", "export"))} {
		if again := publisher.send(t, "publish", dir); !again.Unchanged || again.SentBytes != 0 {
			t.Errorf("with no change: %+v", again)
		}
	}
	me.Fail(t, "18 MiB  film.mp4", "publish", folder(t, largeSite("large")))
	for _, command := range [][]string{{"history"}, {"key", "new"}} {
		me.Fail(t, "older relayd", slices.Concat([]string{"site"}, command)...)
	}

	me.Run(t, "move", current.URL)
	wantSaved(t, me.CLI, current.URL+"/"+me.ZKey, given)
	me.publish(t, folder(t, largeSite("large")))
	me.Fail(t, "cannot hold a large site", "move", old.URL)
	me.publish(t, filepath.Join(folder(t, files{"page.html": "a lone page"}), "page.html"))
	me.publish(t, folder(t, mixedSite("small again")))
	me.Run(t, "move", old.URL)
	wantFront(t, old, me, "small again")
}
