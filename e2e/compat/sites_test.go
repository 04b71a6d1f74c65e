package compat_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/api"
)

func TestTheReleaseReadsEverySiteThatFitsItsEnvelope(t *testing.T) {
	t.Parallel()
	released, current := versions(t)
	host := current.cli.StartRelay(t, meshListen(t)...)
	join := append(meshListen(t), "--peer", host.Info(t).Addrs[0])
	gateway, author := released.cli.StartRelay(t, join...), current.newUser(t, host, "Ann")
	files := map[string]string{
		"index.html": "<!doctype html><title>Bakery</title>", "empty.txt": "", "café/escapes.txt": "\"\\\x00\u2028<\U0001F35E",
		// A character lies across the end of this file's first blob.
		"accents.txt": "a" + strings.Repeat("é", 1<<19+100),
		"photo.bin":   "\xff" + wiretest.Noise("photo", 5<<20+200<<10), // In base64, it nearly fills the envelope.
	}
	published := report[api.Published](author, "publish", testkit.WriteFiles(t, t.TempDir(), files))
	envelope := testkit.Get(t, host.URL+"/site/"+author.did).Want(t, http.StatusOK).Body
	if len(envelope) < 8<<20-100<<10 || !strings.Contains(testkit.Get(t, host.URL+"/site/"+author.did+"?form=manifest").Body, `"twin"`) {
		t.Fatalf("the twin has %d bytes, or there is no manifest", len(envelope))
	}
	wantSite := func(at *testkit.Relay) {
		t.Helper()
		url := at.URL + "/" + published.DID.ZKey() + "/"
		testkit.Eventually(t, "the site shows", func() bool { return testkit.Get(t, url+"empty.txt").Status == http.StatusOK })
		out, reader := filepath.Join(t.TempDir(), "out"), testkit.NewUser(t)
		reader.Argv = released.cli.Argv
		reader.Run(t, "fetch", url, "--out", out)
		for path, want := range files {
			if path != "index.html" && (testkit.Get(t, url+path).Body != want || string(testkit.ReadFile(t, out, path)) != want) {
				t.Errorf("%s differs at %s", path, at.URL)
			}
		}
	}
	wantSite(host)
	wantSite(gateway)
	wantSite(current.cli.StartRelay(t, "--peer", host.Info(t).Addrs[0])) // It builds the twin from blobs that it fetches.

	// A released mirror is offered the twin, and a current gateway reads that once the host is gone.
	gateway.Run(t, "admin", "mirror", author.did)
	testkit.Eventually(t, "the host knows of its mirror", func() bool {
		out, _, _ := host.CLI.Try(t, "mesh", "resolve", author.did, "--data", host.Data) // It reports in any case.
		return strings.Contains(out, gateway.Info(t).PeerID)
	})
	files["accents.txt"] = "changed"
	author.run("publish", testkit.WriteFiles(t, t.TempDir(), files))
	testkit.Eventually(t, "the mirror follows", func() bool {
		return testkit.Get(t, gateway.URL+"/"+published.DID.ZKey()+"/accents.txt").Body == "changed"
	})
	host.Kill()
	wantSite(current.cli.StartRelay(t, "--peer", gateway.Info(t).Addrs[0]))
}
