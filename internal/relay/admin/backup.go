package admin

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"relayd/internal/relay/appliance/backup"
	"relayd/internal/relay/store"
)

func (o Operations) serveBackup(w http.ResponseWriter, _ *http.Request) {
	body := &startedWriter{Writer: w}
	err := backup.Write(body, o.Content)
	if err != nil && body.started {
		panic(http.ErrAbortHandler) // The reader must not take the part for the whole.
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}

type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(p []byte) (int, error) {
	w.started = true
	return w.Writer.Write(p)
}

// SaveBackup backs up the relay in dir, running or stopped, and returns the
// file's size. This process writes the file, so it can go where the service
// itself may not write.
func SaveBackup(ctx context.Context, dir, path string) (size int64, err error) {
	return backup.Save(path, func(w io.Writer) error {
		body, err := post(ctx, dir, "backup", nil)
		if err != nil {
			return offline(dir, err, func(db *store.Store) error { return backup.Write(w, db) })
		}
		defer body.Close()
		if _, err := io.Copy(w, body); err != nil {
			return fmt.Errorf("the backup broke off, and nothing was saved: %w", err)
		}
		return nil
	})
}
