package testkit

import (
	"path/filepath"
	"testing"
)

// BlobFiles lists the files under the "blobs" folder of a relay's data folder.
func BlobFiles(t testing.TB, dataDir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dataDir, "blobs", "*", "*"))
	Must(t, err)
	return paths
}

// CorruptBlob flips one bit in the middle of each of a relay's blobs, or
// compressed files, that holds exactly content.
func CorruptBlob(t testing.TB, dataDir, content string) {
	t.Helper()
	found := false
	for _, path := range BlobFiles(t, dataDir) {
		if string(ReadFile(t, path)) == content {
			found = true
			Overwrite(t, path, len(content)/2, []byte{content[len(content)/2] ^ 1})
		}
	}
	if !found {
		t.Fatalf("no blob in %s holds %.60q", dataDir, content)
	}
}
