package visit

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"relayd/internal/agent/browser"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// The bounds on what is kept between visits. The least recently used goes first.
const (
	heldSiteBytes    = 64 << 20
	heldSites        = 4096
	heldRedirectEnds = 256
)

// A memory is what a Visitor keeps between visits. It is safe for concurrent use.
type memory struct {
	mu sync.Mutex
	// sites holds the newest verified envelope of each DID lately visited.
	sites     *simplelru.LRU[did.DID, site.Envelope]
	siteBytes int
	byteLimit int
	blobs     *blobCache
	// redirectEnds maps an ordinary URL to where its redirects end.
	redirectEnds *simplelru.LRU[string, redirectEnd]
}

type redirectEnd struct {
	address
	used time.Time
}

func newMemory(byteLimit int) *memory {
	m := &memory{byteLimit: byteLimit, blobs: newBlobCache()}
	// These fail only for a size below 1.
	m.sites, _ = simplelru.NewLRU(heldSites, func(_ did.DID, v site.Envelope) { m.siteBytes -= len(v.Bytes()) })
	m.redirectEnds, _ = simplelru.NewLRU[string, redirectEnd](heldRedirectEnds, nil)
	return m
}

func (m *memory) site(id did.DID) (site.Envelope, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sites.Get(id)
}

// keepNewer returns the newer of fetched and the envelope that is held, and holds that.
func (m *memory) keepNewer(id did.DID, fetched site.Envelope) site.Envelope {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, ok := m.sites.Get(id); ok && !fetched.Head().Supersedes(held.Head()) {
		return held
	}
	m.sites.Remove(id)
	m.sites.Add(id, fetched)
	m.siteBytes += len(fetched.Bytes())
	for m.siteBytes > m.byteLimit {
		m.sites.RemoveOldest()
	}
	return fetched
}

// redirectEnd recalls where from led, for as long as the page there stays open.
func (m *memory) redirectEnd(from address, now time.Time) (address, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, ok := m.redirectEnds.Get(from.url.String())
	if !ok || now.Sub(known.used) >= browser.MaxIdle {
		return address{}, false
	}
	m.redirectEnds.Add(from.url.String(), redirectEnd{known.address, now})
	return known.clone(), true
}

func (m *memory) keepRedirectEnd(from, to address, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.redirectEnds.Add(from.url.String(), redirectEnd{to.clone(), now})
}

func (m *memory) forgetRedirectEnd(from address) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.redirectEnds.Remove(from.url.String())
}
