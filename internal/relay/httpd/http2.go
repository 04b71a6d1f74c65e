package httpd

import "net/http"

// withStreams prepares each HTTP/2 request. It counts as a connection of its
// own, since one connection carries many.
func withStreams(h http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if c := connOf(r); c != nil && r.ProtoMajor > 1 {
			growStack(0)
			c.automatic.Store(true)
			c.limit.addSlots(c, 1)
			defer c.limit.addSlots(c, -1)
		}
		h.ServeHTTP(w, r)
	}
}

// growStack makes the goroutine's stack large enough for a page. Each HTTP/2
// request has a new goroutine, and to grow its stack later, with many more
// calls on it to adjust, took a tenth of the relay's time.
//
//go:noinline
func growStack(zero int) byte {
	var room [5 << 10]byte
	return room[zero]
}
