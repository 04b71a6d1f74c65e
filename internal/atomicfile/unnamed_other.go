//go:build !linux

package atomicfile

import "os"

// createUnnamed returns nil: only Linux has files that get a name later.
func createUnnamed(string) (file *os.File, link func(path string) error) { return nil, nil }
