package gateway

import (
	"net/http"
	"sync"
	"time"

	"relayd/internal/relay/content"
)

// maxDownloadedBytes bounds the memory of the sites whose envelopes are being sent.
const maxDownloadedBytes = 24 << 20

// downloads are the envelopes and manifests that are being sent. Each keeps its
// whole site in memory for as long as its client takes, even once the cache has
// dropped that site. Past the bound, those of the largest other site are cut off:
// refusing the newcomer would let a few stalled clients shut everyone else out.
type downloads struct {
	mu    sync.Mutex
	sites map[*content.Site]*downloadedSite
	bytes int64
}

var envelopeDownloads downloads

type downloadedSite struct {
	bytes     int64
	responses map[*http.ResponseController]bool
}

// begin counts the response w until end is called.
func (d *downloads) begin(w http.ResponseWriter, v *content.Site) (end func()) {
	response, bytes := http.NewResponseController(w), v.MemoryBytes()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sites[v] == nil {
		for len(d.sites) > 0 && d.bytes+bytes > maxDownloadedBytes {
			d.cutLargest()
		}
		if d.sites == nil {
			d.sites = map[*content.Site]*downloadedSite{}
		}
		d.sites[v], d.bytes = &downloadedSite{bytes, map[*http.ResponseController]bool{}}, d.bytes+bytes
	}
	held := d.sites[v]
	held.responses[response] = true
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if delete(held.responses, response); len(held.responses) == 0 && d.sites[v] == held {
			d.forget(v)
		}
	}
}

func (d *downloads) cutLargest() {
	var largest *content.Site
	for v, held := range d.sites {
		if largest == nil || held.bytes > d.sites[largest].bytes {
			largest = v
		}
	}
	for response := range d.sites[largest].responses {
		_ = response.SetWriteDeadline(time.Now()) // It fails only for a connection that has ended.
	}
	d.forget(largest)
}

func (d *downloads) forget(v *content.Site) {
	d.bytes -= d.sites[v].bytes
	delete(d.sites, v)
}
