package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"relayd/internal/testkit"
)

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testkit.Must(t, err)
	if !slices.EqualFunc(entries, want, func(entry os.DirEntry, name string) bool { return entry.Name() == name }) {
		t.Fatalf("the folder holds %v, want %q", entries, want)
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := testkit.WriteFiles(t, t.TempDir(), map[string]string{"file": "old"})
	testkit.Refused(t, Write(filepath.Join(dir, "file"), func(w io.Writer) error {
		_, err := io.WriteString(w, "half")
		return errors.Join(err, errors.New("broke off"))
	}), "broke off")
	if got := string(testkit.ReadFile(t, dir, "file")); got != "old" {
		t.Errorf("the file holds %q", got)
	}
	wantNames(t, dir, "file")
}

func TestAWriteDeletesAbandonedPartialFilesOnly(t *testing.T) {
	own, old, inProgress := ".file"+partialMark+"A", ".old"+partialMark+"B", ".other"+partialMark+"C"
	dir := testkit.WriteFiles(t, t.TempDir(), map[string]string{own: "", old: "", inProgress: "", "notes": "", "file": "old"})
	for _, name := range []string{old, "notes"} {
		testkit.Must(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	}
	testkit.Must(t, WriteFile(filepath.Join(dir, "file"), []byte("new")))
	if got := string(testkit.ReadFile(t, dir, "file")); got != "new" {
		t.Errorf("the file holds %q", got)
	}
	wantNames(t, dir, inProgress, "file", "notes")
}
