package relay

import (
	"context"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/content"
)

// openContent may take minutes, once, to migrate a database of format 1.
func (r *Relay) openContent() error {
	r.content = content.New(r.store, r.config.Limits.OfSite(), r.log)
	return r.content.Prepare(context.Background(), func(done, total int) {
		r.log.Info("moving the sites out of the database", "done", done, "of", total)
		health.ExtendStart()
	})
}
