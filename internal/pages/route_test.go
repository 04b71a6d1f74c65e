package pages

import (
	"net/http"
	"slices"
	"testing"
)

// names is a site of several files.
type names []string

func (names) Single() bool           { return false }
func (n names) Has(path string) bool { return slices.Contains(n, path) }

var sample = names{"index.html", "404.html", "a.html", "b.html", "b/index.html", "caf\u00e9.png", "nai\u0308ve.png"}

var routes = map[string]Route{
	"":                {http.StatusMovedPermanently, ""},
	"/":               {http.StatusOK, "index.html"},
	"/a":              {http.StatusOK, "a.html"},
	"/b":              {http.StatusMovedPermanently, ""},
	"/b/":             {http.StatusOK, "b/index.html"},
	"/cafe\u0301.png": {http.StatusOK, "caf\u00e9.png"},
	"/na\u00efve.png": {http.StatusOK, "nai\u0308ve.png"},
	"/A.html":         {http.StatusNotFound, NotFoundPage},
	"//b":             {http.StatusNotFound, NotFoundPage},
	"/b/../a.html":    {http.StatusNotFound, NotFoundPage},
}

func TestResolve(t *testing.T) {
	for path, want := range routes {
		if got := Resolve(sample, path); got != want {
			t.Errorf("%q: got %v, want %v", path, got, want)
		}
	}
}

func FuzzResolve(f *testing.F) {
	for path := range routes {
		f.Add("/key" + path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		_, rest := SplitPath(path)
		route := Resolve(sample, rest)
		if route.Status == http.StatusMovedPermanently {
			if next := Resolve(sample, rest+"/"); next.Status != http.StatusOK {
				t.Errorf("%q redirects to %v", path, next)
			}
		} else if !sample.Has(route.File) {
			t.Errorf("%q gives %v, which is not in the site", path, route)
		}
	})
}
