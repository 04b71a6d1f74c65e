package origin_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"relayd/internal/relay/stats"
	"relayd/internal/testkit"
)

func TestStatsCountPagesAndKeepNoAddress(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t, "--trusted-proxies", "127.0.0.1")
	s := host(t, relay, "baker", "index.html", "front", "menu.html", "menu", "style.css", "p{}")
	const visitor = "198.51.100.77"
	etag := get(t, relay, s.path+"/").Header.Get("Etag")
	get(t, relay, s.origin+"/", "If-None-Match", etag).Want(t, http.StatusNotModified)
	for _, path := range []string{"/menu?from=" + visitor, "/style.css", "/feed", "/feed", "/%1b%5b2J"} {
		get(t, relay, s.origin+path, "X-Forwarded-For", visitor)
	}
	get(t, relay, s.origin+"/menu", "Sec-Purpose", "prefetch")
	testkit.HTTP(t, http.MethodHead, s.path+"/menu", nil)

	wantCounts := func() {
		t.Helper()
		var sites []stats.Site
		relay.CLI.JSON(t, &sites, "admin", "stats", "--data", relay.Data)
		if len(sites) != 1 || fmt.Sprint(sites[0].Views, sites[0].TopPages, sites[0].TopMisses) != "3 [{/ 2} {/menu 1}] [{/feed 2} {/\x1b[2J 1}]" {
			t.Errorf("%+v", sites)
		}
	}
	wantCounts()
	if shown := relay.Run(t, "admin", "stats", s.String()); !strings.Contains(shown, "/feed") || strings.Contains(shown, "\x1b") {
		t.Errorf("%q", shown)
	}
	folder := filepath.Join(relay.Data, stats.Folder)
	if _, err := os.Stat(folder); err == nil {
		t.Error("visits were written to disk at once")
	}

	relay.Stop(t)
	wantCounts()
	files, err := os.ReadDir(folder)
	testkit.Must(t, err)
	for _, file := range files {
		if saved := string(testkit.ReadFile(t, folder, file.Name())); strings.Contains(saved, visitor) || strings.Contains(saved, "127.0.0.1") {
			t.Errorf("an address is kept: %s", saved)
		}
	}
}
