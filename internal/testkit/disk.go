package testkit

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// SmallDisk returns a folder that is a file system of its own, of a size such as "16m".
func SmallDisk(t testing.TB, size string) string {
	t.Helper()
	NeedRoot(t)
	dir := ShortDir(t)
	if out, err := exec.Command(Need(t, "mount"), "-t", "tmpfs", "-o", "size="+size, "tmpfs", dir).CombinedOutput(); err != nil {
		Missing(t, "the right to mount a tmpfs ("+string(bytes.TrimSpace(out))+")")
	}
	t.Cleanup(func() { Must(t, exec.Command("umount", "--lazy", dir).Run()) })
	return dir
}

// FillDisk takes all that is free of a [SmallDisk], as another program might.
func FillDisk(t testing.TB, dir string) (free func()) {
	t.Helper()
	filler, err := os.CreateTemp(dir, "filler")
	Must(t, err)
	defer filler.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return func() { Must(t, os.Remove(filler.Name())) }
}

// ReadFile returns a file's content. The parts of its path are joined.
func ReadFile(t testing.TB, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	Must(t, err)
	return content
}

// Overwrite changes a file in place, as a failing disk does.
func Overwrite(t testing.TB, path string, offset int, with []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	Must(t, err)
	_, err = file.WriteAt(with, int64(offset))
	Must(t, errors.Join(err, file.Close()))
}

// Corrupt flips one bit in the middle of every occurrence of text in a file. A
// database may hold old copies of a value beside the current one.
func Corrupt(t testing.TB, path, text string) {
	t.Helper()
	content := ReadFile(t, path)
	if !bytes.Contains(content, []byte(text)) {
		t.Fatalf("%s does not hold %.60q", path, text)
	}
	for at := bytes.Index(content, []byte(text)); at >= 0; at = bytes.Index(content, []byte(text)) {
		at += len(text) / 2
		content[at] ^= 1
		Overwrite(t, path, at, content[at:at+1])
	}
}
