package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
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
