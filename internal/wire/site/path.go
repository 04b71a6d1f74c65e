package site

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Index is the front page's path, and the only path of a one-page site.
const Index = "index.html"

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
