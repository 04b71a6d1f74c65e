package adapt

import (
	"bytes"
	"io"
	"maps"

	"relayd/internal/wire/site"
)

// A Result is the view under the path of a site that is in memory.
type Result struct {
	Report
	Content site.Content
}

// Site is [Views] for a site that is in memory.
func Site(content site.Content, options Options) Result {
	input := Input{Single: content.Single, Sizes: map[string]int64{}, Open: func(name string) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content.Files[name])), nil
	}}
	for name, body := range content.Files {
		input.Sizes[name] = int64(len(body))
	}
	adapted := site.Content{Single: content.Single, Files: maps.Clone(content.Files)}
	report, _ := Views(input, options, func(c Change) error { // Memory cannot fail.
		adapted.Files[c.Name] = c.UnderPath
		return nil
	})
	return Result{report, adapted}
}
