package visit

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// The bounds on the verified blobs that are kept between visits.
const (
	heldBlobBytes = 16 << 20
	heldBlobs     = 4096
)

// A blobCache holds the blobs last used. It is safe for concurrent use.
type blobCache struct {
	mu    sync.Mutex
	blobs *simplelru.LRU[blobKey, []byte]
	bytes int
}

// A blobKey has the DID, so that one site cannot learn which others were visited
// by naming their blobs.
type blobKey struct {
	owner did.DID
	blob  site.Blob
}

func newBlobCache() *blobCache {
	c := &blobCache{}
	// It fails only for a size below 1.
	c.blobs, _ = simplelru.NewLRU(heldBlobs, func(_ blobKey, data []byte) { c.bytes -= cap(data) })
	return c
}

// reader returns owner's blobs from the cache, and else from fetch.
func (c *blobCache) reader(owner did.DID, fetch site.BlobReader) site.BlobReader {
	return func(blob site.Blob) ([]byte, error) {
		key := blobKey{owner, blob}
		c.mu.Lock()
		data, held := c.blobs.Get(key)
		c.mu.Unlock()
		if held {
			return data, nil
		}
		data, err := fetch(blob)
		if err == nil {
			c.add(key, data)
		}
		return data, err
	}
}

func (c *blobCache) add(key blobKey, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blobs.Remove(key)
	c.blobs.Add(key, data)
	for c.bytes += cap(data); c.bytes > heldBlobBytes; {
		c.blobs.RemoveOldest()
	}
}
