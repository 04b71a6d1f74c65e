package board

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestStdinOutlivesADriverThatClosesIt(t *testing.T) {
	var before, after unix.Stat_t
	if err := unix.Fstat(0, &before); err != nil {
		t.Fatal(err)
	}
	if err := keepingStdin(func() error { return unix.Close(0) }); err != nil {
		t.Fatal(err)
	}
	if err := unix.Fstat(0, &after); err != nil || after.Ino != before.Ino {
		t.Errorf("descriptor 0 is now inode %d, not %d: %v", after.Ino, before.Ino, err)
	}
}
