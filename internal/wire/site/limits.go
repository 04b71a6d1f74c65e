package site

import "errors"

// Limits bound an envelope.
type Limits struct {
	Bytes     int64
	Files     int
	PathBytes int
}

var (
	// DefaultLimits are the protocol's.
	DefaultLimits = Limits{Bytes: 8 << 20, Files: 5000, PathBytes: 1024}
	// MaxLimits are the most that a relay can be set to accept, and so what a
	// reader allows.
	MaxLimits = Limits{Bytes: 64 << 20, Files: 50_000, PathBytes: 4096}
)

// ErrTooLarge is wrapped when an envelope is past one of its [Limits].
var ErrTooLarge = errors.New("site too large")
