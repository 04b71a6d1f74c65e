//go:build !linux

package blobs

import "errors"

func syncFileSystem(string) error { return errors.ErrUnsupported }
