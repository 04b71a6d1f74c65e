package author

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"relayd/internal/pages"
)

// A Preview serves a source as a gateway would once it was published, and
// follows changes to its files. It is safe for concurrent use.
type Preview struct {
	source  Source
	to      Destination
	onDraft func(*Draft)

	mu      sync.Mutex
	files   []entry
	handler http.Handler
}

// NewPreview reads the source once, so that a mistake shows at once. It calls
// onDraft then, and after each change.
func NewPreview(source Source, to Destination, onDraft func(*Draft)) (*Preview, error) {
	p := &Preview{source: source, to: to, onDraft: onDraft}
	_, err := p.current()
	return p, err
}

// current serves the files as they are now.
func (p *Preview) current() (http.Handler, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	tree, err := list(p.source, p.to.Limits)
	if err != nil {
		return nil, err
	}
	if p.handler != nil && slices.Equal(tree.files, p.files) {
		return p.handler, nil
	}
	draft, err := tree.prepare(p.to)
	if err != nil {
		return nil, err
	}
	// The last draft may still be answering a request. Its temporary file is closed
	// when it is collected.
	p.files, p.handler = tree.files, pages.Server{DID: p.to.DID(), Listing: draft.Listing, Single: draft.Single, Read: draft.Read}
	p.onDraft(draft)
	return p.handler, nil
}

func (p *Preview) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/":
		http.Redirect(w, r, "/"+p.to.Key.DID().ZKey()+"/", http.StatusFound)
	case strings.HasPrefix(r.URL.Path, pages.ScriptPrefix):
		pages.Scripts().ServeHTTP(w, r)
	default:
		handler, err := p.current()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		handler.ServeHTTP(w, r)
	}
}
