package author

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"relayd/internal/wire/site"
)

// Save writes a verified site's files into dir, which must be new or empty.
func Save(v *site.Verified, dir string) error {
	if children, _ := os.ReadDir(dir); len(children) > 0 { // If it cannot be read, writing says why.
		return fmt.Errorf("%s is not empty; choose a new folder", dir)
	}
	files := map[string][]byte{}
	for name, file := range v.Files() {
		// A stranger's .git/config would run commands as soon as git looked at it.
		if slices.ContainsFunc(strings.Split(name, "/"), func(s string) bool { return strings.EqualFold(s, ".git") }) {
			return fmt.Errorf("the site has a file %.200q, which git would take for its own; read it with --envelope instead", name)
		}
		files[name] = file.Body
	}
	return writeNew(dir, files)
}

// writeNew writes all of files under dir, or none, and replaces nothing.
func writeNew(dir string, files map[string][]byte) (err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var written []string
	defer func() {
		for _, name := range written {
			// Removing a folder succeeds only once it is empty.
			for ; err != nil && name != "." && root.Remove(name) == nil; name = filepath.Dir(name) {
			}
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		local := filepath.FromSlash(name)
		if err := root.MkdirAll(filepath.Dir(local), 0o755); err != nil {
			return fmt.Errorf("cannot write %.200q in %s: %w", name, dir, err)
		}
		file, err := root.OpenFile(local, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s already has %.200q, and nothing was changed; choose another folder", dir, name)
		} else if err != nil {
			return fmt.Errorf("cannot write %.200q in %s: %w", name, dir, err)
		}
		written = append(written, local)
		_, err = file.Write(files[name])
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
