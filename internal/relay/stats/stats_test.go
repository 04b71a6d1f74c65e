package stats

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/did"
)

var baker = wiretest.Key("baker").DID()

// run starts a counter, and returns it with the function that stops it.
func run(t *testing.T, dir string) (*Counter, func()) {
	ctx, cancel := context.WithCancel(t.Context())
	c := NewCounter(dir, slog.New(slog.DiscardHandler))
	go c.Run(ctx)
	return c, func() { cancel(); synctest.Wait() }
}

func stored(t *testing.T, dir string, days int) string {
	r, err := Read(dir, Query{Days: days})
	testkit.Must(t, err)
	if len(r.Sites) == 0 {
		return ""
	}
	s := r.Sites[0]
	return fmt.Sprint(len(s.Days), " days, ", s.Views, s.TopPages, s.Misses, s.TopMisses)
}

func TestCountsAreSavedRarelyAndOutlastARestart(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		year, month, today := time.Now().Date()
		time.Sleep(time.Until(time.Date(year, month, today+1, 1, 0, 0, 0, time.Local)))
		c, stop := run(t, dir)
		c.View(baker, "/")
		c.Miss(baker, "/gone\xff")
		time.Sleep(saveEvery - time.Hour)
		if live, _ := c.Report(Query{Days: 1}); live.Sites[0].Views != 1 || stored(t, dir, 1) != "" {
			t.Errorf("before the first save: %v in memory, and %q on disk", live, stored(t, dir, 1))
		}
		time.Sleep(2 * time.Hour)
		if got := stored(t, dir, 1); got != "1 days, 1 [{/ 1}] 1 [{/gone? 1}]" {
			t.Error(got)
		}
		c.View(baker, "/a")
		stop()

		c, stop = run(t, dir)
		c.View(baker, "/a")
		time.Sleep(24 * time.Hour)
		c.View(baker, "/a")
		stop()
		if got := stored(t, dir, 7); got != "2 days, 4 [{/a 3} {/ 1}] 1 [{/gone? 1}]" {
			t.Error(got)
		}
	})
}

func TestOnlyTheNewestDaysAreKept(t *testing.T) {
	dir := t.TempDir()
	for ago := range KeptDays + 2 {
		testkit.Must(t, os.WriteFile(fileOf(dir, dateOf(time.Now().AddDate(0, 0, -ago-1))), []byte("damaged"), 0o600))
	}
	testkit.Must(t, writeDay(dir, dateOf(time.Now()), day{baker: {Views: table{Total: 1}}}))
	files, _ := os.ReadDir(dir)
	if r, err := Read(dir, Query{Days: 3}); err != nil || len(files) != KeptDays || len(r.Faults) != 2 || r.Sites[0].Views != 1 {
		t.Errorf("%d files give %+v, %v", len(files), r, err)
	}
}

func TestAScannerHidesNoCommonMissAndFillsNoMemory(t *testing.T) {
	c := NewCounter(t.TempDir(), slog.New(slog.DiscardHandler))
	for i := range 5000 {
		c.Miss(baker, fmt.Sprint("/scan", i, strings.Repeat("x", 1000)))
		if i > 1000 && i%50 == 0 {
			c.Miss(baker, "/feed")
		}
	}
	if r, _ := c.Report(Query{DID: baker, Days: 1}); r.Sites[0].TopMisses[0].Path != "/feed" || len(r.Sites[0].TopMisses[1].Path) != maxPathBytes {
		t.Errorf("%v", r.Sites[0].TopMisses)
	}
	for i := range maxSites + 10 {
		id := did.FromPublicKey([32]byte{byte(i), byte(i >> 8)})
		for page := range 10 {
			c.View(id, fmt.Sprint("/", page))
		}
	}
	paths := 0
	for _, site := range c.today {
		paths += len(site.Views.Paths) + len(site.Misses.Paths)
	}
	if len(c.today) != maxSites || paths != maxPaths {
		t.Errorf("%d sites and %d paths are held", len(c.today), paths)
	}
}
