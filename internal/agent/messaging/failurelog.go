package messaging

import (
	"context"
	"log/slog"
	"sync"
)

// A failureLog logs a lasting failure once, and then its end.
type failureLog struct {
	mu   sync.Mutex
	last string
}

func (f *failureLog) report(log *slog.Logger, what string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err == nil && f.last != "":
		log.Info("working again", "after", what)
		f.last = ""
	case err != nil && err.Error() != f.last:
		log.Warn(what, "err", err)
		f.last = err.Error()
	}
}

// ignoreEnd drops an error once ctx has ended, since stopping is no failure.
func ignoreEnd(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
