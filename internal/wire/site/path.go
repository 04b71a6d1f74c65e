package site

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Index is the front page's path, and the only path of a one-page site.
const Index = "index.html"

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

// CheckPath says why path cannot name a file of a site, if it cannot. A path
// is relative and separated by "/", with no empty, "." or ".." segment, no
// backslash and no control character.
func CheckPath(path string) error {
	switch {
	case !utf8.ValidString(path):
		return fmt.Errorf("path %.200q is not UTF-8", path)
	case strings.Contains(path, `\`):
		return fmt.Errorf("path %.200q has a backslash", path)
	case strings.ContainsFunc(path, unicode.IsControl):
		return fmt.Errorf("path %.200q has a control character", path)
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf(`path %.200q has an empty, "." or ".." segment`, path)
		}
	}
	return nil
}
