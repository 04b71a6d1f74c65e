package content

import (
	"iter"
	"maps"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"relayd/internal/wire/site"
)

// filesInUse bounds the paths of one view that have a [File], which takes three times
// the memory of an entry in the manifest. A larger view keeps those that were last
// asked for, and a file that it makes again is verified again.
const filesInUse = 1000

// A fileSet is the files of one view of a site. The zero value has none.
type fileSet struct {
	// Either all is set, or large.
	all   map[string]*File
	large *largeFileSet
}

type largeFileSet struct {
	site  *version
	refs  map[string]site.FileRef
	inUse *lru.Cache[string, *File]
}

func (v *version) newFileSet(refs map[string]site.FileRef) (set fileSet) {
	if len(refs) > filesInUse {
		inUse, _ := lru.New[string, *File](filesInUse) // Only a size below one is an error.
		set.large = &largeFileSet{v, refs, inUse}
	} else if len(refs) > 0 {
		set.all = make(map[string]*File, len(refs))
		for path, ref := range refs {
			set.all[path] = v.newFile(path, ref)
		}
	}
	return set
}

func (s fileSet) len() int {
	if s.large != nil {
		return len(s.large.refs)
	}
	return len(s.all)
}

func (s fileSet) has(path string) bool {
	if s.large != nil {
		_, listed := s.large.refs[path]
		return listed
	}
	return s.all[path] != nil
}

// get returns nil for a path that the set lacks.
func (s fileSet) get(path string) *File {
	if s.large == nil {
		return s.all[path]
	}
	f, _ := s.large.inUse.Get(path)
	if ref, listed := s.large.refs[path]; f == nil && listed {
		path = strings.Clone(path) // The set would otherwise hold the whole request line.
		f = s.large.site.newFile(path, ref)
		s.large.inUse.Add(path, f)
	}
	return f
}

func (s fileSet) refs() iter.Seq2[string, site.FileRef] {
	if s.large != nil {
		return maps.All(s.large.refs)
	}
	return func(yield func(string, site.FileRef) bool) {
		for path, f := range s.all {
			if !yield(path, f.ref) {
				return
			}
		}
	}
}

// weight estimates the memory that the set holds once all of it has been read.
func (s fileSet) weight() (weight int64) {
	const perEntry, perFile = 150, 830
	for path := range s.refs() {
		weight += int64(perEntry + 2*len(path))
	}
	if s.large != nil {
		return weight + filesInUse*perFile
	}
	return weight + int64(len(s.all))*perFile
}
