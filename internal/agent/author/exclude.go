package author

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// isHidden reports whether a file manager would hide a file of this name.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") && name != ".well-known" ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}

// exclusions are the patterns of [Source.Exclude]. Letter case does not count
// in them, so that '*.mp4' also leaves out a camera's CLIP.MP4.
type exclusions struct {
	folder   string
	patterns []*exclusion
}

type exclusion struct {
	typed, glob string
	matched     bool
}

func parseExclusions(source Source) (exclusions, error) {
	e := exclusions{folder: strings.ToLower(typedPath(source.Path))}
	for _, typed := range source.Exclude {
		glob := strings.ToLower(typedPath(typed))
		if !doublestar.ValidatePattern(glob) {
			return e, fmt.Errorf("--exclude %q is not a pattern; write it like '*.mp4' or 'drafts/**'", typed)
		}
		e.patterns = append(e.patterns, &exclusion{typed: typed, glob: glob})
	}
	return e, nil
}

// match tries each pattern on the path in the site, and on the path that a
// shell completes, which starts with the folder's name.
func (e exclusions) match(name string) (excluded bool) {
	name = strings.ToLower(norm.NFC.String(name))
	forms := []string{name, "/" + name, path.Base(name), path.Join(e.folder, name)}
	for _, p := range e.patterns {
		if slices.ContainsFunc(forms, func(s string) bool { return s == p.glob || doublestar.MatchUnvalidated(p.glob, s) }) {
			p.matched, excluded = true, true
		}
	}
	return excluded
}

func (e exclusions) unmatched() (typed []string) {
	for _, p := range e.patterns {
		if !p.matched {
			typed = append(typed, p.typed)
		}
	}
	return typed
}
