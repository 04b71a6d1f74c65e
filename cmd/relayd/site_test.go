package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"relayd/internal/testkit"
)

func TestTheCommandsThatSiteNewSuggestsCanBePasted(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("RELAYD_CONFIG", os.DevNull)
	for _, dir := range []string{"my-site", "Ana's site", `sites\shop`} {
		var notes bytes.Buffer
		testkit.Must(t, run(t.Context(), []string{"site", "new", dir, "--home", t.TempDir()}, &console{Out: io.Discard, Err: &notes}))
		_, rest, _ := strings.Cut(notes.String(), "`relayd publish ")
		argument, _, _ := strings.Cut(rest, "`")
		if words, err := shlex.Split(argument); err != nil || len(words) != 1 || words[0] != filepath.ToSlash(dir) {
			t.Errorf("a shell reads %s as %q (%v), want %q", argument, words, err, dir)
		}
	}
}

func TestSiteCheckNamesAnExcludeThatMatchedNothingInJSON(t *testing.T) {
	t.Setenv("RELAYD_CONFIG", os.DevNull)
	dir := testkit.WriteFiles(t, t.TempDir(), map[string]string{"index.html": "Hello", "a.mp4": ""})
	var out bytes.Buffer
	args := []string{"site", "check", dir, "--json", "--exclude", "*.mp4", "--exclude", "drfts/**", "--home", t.TempDir()}
	testkit.Must(t, run(t.Context(), args, &console{Out: &out, Err: io.Discard}))
	var report struct {
		Unmatched []string `json:"unmatched_excludes"`
	}
	testkit.Must(t, json.Unmarshal(out.Bytes(), &report))
	if !slices.Equal(report.Unmatched, []string{"drfts/**"}) {
		t.Errorf("got %s", &out)
	}
}
