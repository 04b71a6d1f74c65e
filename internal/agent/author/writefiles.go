package author

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"relayd/internal/wire/site"
)

// parallelWrites is how many files are written at once, so that a site of many
// small files does not wait for each request in turn.
const parallelWrites = 4

// writeNew is [writeAll] for files that are in memory.
func writeNew(dir string, files map[string][]byte) error {
	return writeAll(dir, slices.Sorted(maps.Keys(files)), func(w io.Writer, name string) error {
		_, err := w.Write(files[name])
		return err
	})
}

// writeAll writes all of the named files under dir, or none, and replaces nothing.
func writeAll(dir string, names []string, copyFile site.FileCopier) (err error) {
	_, absent := os.Lstat(dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	created, err := writeEach(root, names, copyFile)
	if err != nil {
		for _, name := range created {
			// Removing a folder succeeds only once it is empty.
			for ; name != "." && root.Remove(name) == nil; name = filepath.Dir(name) {
			}
		}
	}
	root.Close()
	if err != nil && absent != nil {
		_ = os.Remove(dir) // An empty folder does no harm.
	}
	return err
}

// writeEach creates the files in order, and fills several at once. It stops at
// the first failure.
func writeEach(root *os.Root, names []string, copyFile site.FileCopier) (created []string, err error) {
	writers, failed := errgroup.WithContext(context.Background())
	writers.SetLimit(parallelWrites)
	for _, name := range names {
		var file *os.File
		if file, err = create(root, name); err != nil {
			break
		}
		created = append(created, filepath.FromSlash(name))
		writers.Go(func() error { return errors.Join(copyFile(file, name), file.Close()) })
		if failed.Err() != nil {
			break
		}
	}
	return created, errors.Join(err, writers.Wait())
}

func create(root *os.Root, name string) (*os.File, error) {
	local := filepath.FromSlash(name)
	if err := root.MkdirAll(filepath.Dir(local), 0o755); err != nil {
		return nil, fmt.Errorf("cannot write %.200q in %s: %w", name, root.Name(), err)
	}
	file, err := root.OpenFile(local, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s already has %.200q, and nothing was changed; choose another folder", root.Name(), name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write %.200q in %s: %w", name, root.Name(), err)
	}
	return file, nil
}
