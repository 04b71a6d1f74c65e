package client

import (
	"sync"

	"relayd/internal/wire/site"
)

// Progress is told how many bytes of a transfer are done. It may go back after
// a retry. Calls do not overlap.
type Progress func(done, total int64)

// Reading returns read, with each blob reported as a part of total bytes. p may
// be nil.
func (p Progress) Reading(read site.BlobReader, total int64) site.BlobReader {
	var mu sync.Mutex
	var done int64
	return func(blob site.Blob) ([]byte, error) {
		data, err := read(blob)
		if p != nil && err == nil {
			mu.Lock()
			defer mu.Unlock()
			done += int64(blob.Size)
			p(min(done, total), total)
		}
		return data, err
	}
}
