package site

import (
	"cmp"
	"errors"
	"fmt"

	"relayd/internal/wire/signed"
)

// Limits bound a site.
type Limits struct {
	// Bytes bounds an envelope of any version.
	Bytes int64
	// Files bounds the files of a version 2 envelope, and so of a twin.
	Files     int
	PathBytes int
	// Total bounds the bytes of a manifest's files, and ManifestFiles their
	// number. Zero stands for the value in [MaxLimits].
	Total         int64
	ManifestFiles int
}

var (
	// DefaultLimits are the protocol's.
	DefaultLimits = Limits{Bytes: 8 << 20, Files: 5000, PathBytes: 1024, Total: 512 << 20, ManifestFiles: 20_000}
	// MaxLimits are the most that a relay can be set to accept, and so what a
	// reader allows.
	MaxLimits = Limits{Bytes: 64 << 20, Files: 50_000, PathBytes: 4096, Total: 64 << 30, ManifestFiles: 50_000}
)

// ErrTooLarge is wrapped when a site is past one of its [Limits].
var ErrTooLarge = errors.New("site too large")

func (l Limits) withManifestLimits() Limits {
	l.Total, l.ManifestFiles = cmp.Or(l.Total, MaxLimits.Total), cmp.Or(l.ManifestFiles, MaxLimits.ManifestFiles)
	return l
}

func (l Limits) checkEnvelope(size int64) error {
	if size > l.Bytes {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, l.Bytes)
	}
	return nil
}

func (l Limits) checkPath(path string) error {
	if len(path) > l.PathBytes {
		return fmt.Errorf("%w: path %.80q is longer than %d bytes", ErrTooLarge, path, l.PathBytes)
	}
	if err := CheckPath(path); err != nil {
		return fmt.Errorf("%w: %w", signed.ErrInvalid, err)
	}
	return nil
}
