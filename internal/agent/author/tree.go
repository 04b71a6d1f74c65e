package author

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize"
	"golang.org/x/text/unicode/norm"

	"relayd/internal/agent/author/adapt"
	"relayd/internal/plain"
	"relayd/internal/wire/site"
)

const (
	// maxEntries bounds a walk, which links between folders could make endless.
	maxEntries = 200_000
	// largestListed is how many files an over-sized site's refusal names.
	largestListed = 10
)

// A tree is the files of a [Source], before any is read.
type tree struct {
	Source
	limits site.Limits
	// root is the folder, with no symbolic link in its path.
	root    string
	single  bool
	files   []entry
	leftOut []string
	walked  int
}

// An entry is one file. Entries are equal if the file seems not to have changed.
type entry struct {
	// name is the path in the site, and disk the path of what it holds.
	name, disk     string
	size, modified int64
}

// list finds a source's files, and refuses early what is plainly too much.
func list(source Source, limits site.Limits) (*tree, error) {
	t := &tree{Source: source, limits: limits}
	t.Exclude = make([]string, len(source.Exclude))
	for i, pattern := range source.Exclude {
		if t.Exclude[i] = typedPath(pattern); !doublestar.ValidatePattern(t.Exclude[i]) {
			return nil, fmt.Errorf("--exclude %q is not a pattern; write it like '*.mp4' or 'drafts/**'", pattern)
		}
	}
	info, err := os.Stat(source.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s; name a folder or an HTML file, or start one with `relayd site new`", source.Path)
	} else if err != nil {
		return nil, err
	}
	if t.root, err = realPath(source.Path); err != nil {
		return nil, err
	}
	switch {
	case info.IsDir():
		err = t.walk(t.root, "", []string{t.root})
	case info.Mode().IsRegular() && adapt.IsPage(filepath.Base(source.Path)):
		t.single = true
		err = t.add(site.Index, t.root, info)
	default:
		err = fmt.Errorf("%s is neither a folder nor an .html file; publish the folder that holds it", source.Path)
	}
	if err != nil {
		return nil, err
	}
	var total int64
	for _, e := range t.files {
		total += e.size
	}
	if total > limits.Bytes {
		return nil, t.tooLarge(total, "")
	}
	return t, nil
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// typedPath reads a path in the site as a person types or completes it.
func typedPath(text string) string {
	return strings.TrimSuffix(strings.TrimPrefix(norm.NFC.String(filepath.ToSlash(strings.TrimSpace(text))), "./"), "/")
}

// walk adds the folder dir as prefix. above holds the folders that led to it.
func (t *tree) walk(dir, prefix string, above []string) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		if t.walked++; t.walked > maxEntries {
			return fmt.Errorf("%s holds more than %d files and folders; publish only the folder that your build writes", t.Path, maxEntries)
		}
		name, disk := prefix+child.Name(), filepath.Join(dir, child.Name())
		if t.excluded(name) {
			continue
		}
		if strings.HasPrefix(child.Name(), ".") && child.Name() != ".well-known" {
			t.leftOut = append(t.leftOut, name)
			continue
		}
		if child.Type()&fs.ModeSymlink != 0 {
			if disk, err = t.follow(name, disk, above); err != nil {
				return err
			}
		}
		info, err := os.Stat(disk)
		switch {
		case err != nil:
		case info.IsDir():
			err = t.walk(disk, name+"/", append(above, disk))
		case info.Mode().IsRegular():
			err = t.add(name, disk, info)
		default:
			t.leftOut = append(t.leftOut, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// excluded matches a pattern with the path in the site, and with the path that
// a shell completes, which starts with the folder's name.
func (t *tree) excluded(name string) bool {
	name = norm.NFC.String(name)
	return slices.ContainsFunc(t.Exclude, func(pattern string) bool {
		spellings := []string{name, "/" + name, path.Base(name), path.Join(typedPath(t.Path), name)}
		return slices.ContainsFunc(spellings, func(s string) bool { return s == pattern || doublestar.MatchUnvalidated(pattern, s) })
	})
}

// follow resolves a symbolic link, which must stay inside the folder.
func (t *tree) follow(name, link string, above []string) (string, error) {
	refuse := func(why string) error {
		return fmt.Errorf("%s is a symbolic link %s; replace it with a copy, or leave it out with --exclude", plain.Line(name), why)
	}
	disk, err := filepath.EvalSymlinks(link)
	if err != nil {
		return "", refuse("that leads nowhere")
	}
	if inside, err := filepath.Rel(t.root, disk); err != nil || !filepath.IsLocal(inside) {
		return "", refuse("out of the folder, to " + plain.Line(disk))
	}
	if slices.Contains(above, disk) {
		return "", refuse("to a folder that holds it")
	}
	return disk, nil
}

func (t *tree) add(name, disk string, info fs.FileInfo) error {
	if err := site.CheckPath(name); err != nil {
		return fmt.Errorf("%w; rename the file, or leave it out with --exclude", err)
	}
	// macOS spells accents apart from their letters, and links seldom do.
	if !t.Raw {
		name = norm.NFC.String(name)
	}
	if len(name) > t.limits.PathBytes {
		return fmt.Errorf("path %.80q… is longer than %d bytes; shorten it, or leave it out with --exclude", name, t.limits.PathBytes)
	}
	if len(t.files) == t.limits.Files {
		return t.tooMany(name)
	}
	t.files = append(t.files, entry{name, disk, info.Size(), info.ModTime().UnixNano()})
	return nil
}

func (t *tree) tooMany(name string) error {
	return fmt.Errorf("%s holds more than the limit of %d files, reached at %s; leave some out with --exclude", t.Path, t.limits.Files, plain.Line(name))
}

func (t *tree) tooLarge(size int64, how string) error {
	largest := slices.SortedStableFunc(slices.Values(t.files), func(a, b entry) int { return cmp.Compare(b.size, a.size) })
	var lines strings.Builder
	for _, e := range largest[:min(len(largest), largestListed)] {
		fmt.Fprintf(&lines, "  %9s  %s\n", humanize.IBytes(uint64(e.size)), plain.Line(e.name))
	}
	return fmt.Errorf("%w: it is %s%s, and the limit is %s. The largest files:\n%sShrink some, or leave them out with --exclude PATTERN",
		site.ErrTooLarge, humanize.IBytes(uint64(size)), how, humanize.IBytes(uint64(t.limits.Bytes)), &lines)
}
