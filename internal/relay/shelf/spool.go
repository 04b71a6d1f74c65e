package shelf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"relayd/internal/relay/store"
	"relayd/internal/wire/card"
	"relayd/internal/wire/site"
)

// ErrBusy means that as many large envelopes are arriving as the relay takes.
var ErrBusy = errors.New("too many large uploads are in flight")

const (
	// inMemoryBytes is how much of a body is held in memory while it arrives.
	// A longer one goes to a file that is deleted at once: the kernel can page
	// that out, and seldom needs to write it to the card at all.
	inMemoryBytes = 16 << 10
	// maxSpools is how many envelopes of the largest size may be arriving from
	// clients, and as many again from peers. Smaller ones take less room.
	maxSpools = 16
	// minSpoolShare keeps the number of spool files within 16 × maxSpools.
	minSpoolShare = 16
	// spoolWait is how long an envelope waits for room.
	spoolWait = 10 * time.Second
)

// A spooled body has arrived whole, in memory or in a file.
type spooled struct {
	size  int64
	small []byte
	file  *os.File
	close func()
}

func (s *Shelf) spool(ctx context.Context, d Delivery) (*spooled, error) {
	limit, errTooLarge := s.limits.Bytes, site.ErrTooLarge
	if d.Kind == store.Card {
		limit, errTooLarge = card.MaxBytes, card.ErrTooLarge
	}
	tooLarge := func() error { return fmt.Errorf("%w: the limit is %s", errTooLarge, humanize.IBytes(uint64(limit))) }
	if d.Length > limit {
		return nil, tooLarge()
	}
	if d.Length >= 0 {
		limit = d.Length
	}
	body := io.LimitReader(d.Body, limit+1)
	start, err := io.ReadAll(io.LimitReader(body, inMemoryBytes+1))
	if err != nil {
		return nil, err
	}
	b := &spooled{size: int64(len(start)), small: start, close: func() {}}
	if b.size > inMemoryBytes {
		if b, err = s.spoolToFile(ctx, d.From, limit, io.MultiReader(bytes.NewReader(start), body)); err != nil {
			return nil, err
		}
	}
	if b.size > limit {
		b.close()
		return nil, tooLarge()
	}
	return b, nil
}

func (s *Shelf) spoolToFile(ctx context.Context, from store.Source, size int64, body io.Reader) (*spooled, error) {
	room, share := s.spools[from], min(max(size, s.limits.Bytes/minSpoolShare), s.limits.Bytes)
	ctx, cancel := context.WithTimeout(ctx, spoolWait)
	defer cancel()
	if room.Acquire(ctx, share) != nil {
		return nil, ErrBusy
	}
	file, err := os.CreateTemp(s.store.Dir(), "upload-")
	if err != nil {
		room.Release(share)
		return nil, spoolError(err)
	}
	_ = os.Remove(file.Name()) // Windows refuses while it is open, so close tries again.
	b := &spooled{file: file, close: func() {
		_, _ = file.Close(), os.Remove(file.Name())
		room.Release(share)
	}}
	if b.size, err = io.Copy(file, body); err != nil {
		b.close()
		return nil, spoolError(err)
	}
	return b, nil
}

func spoolError(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: the disk has no space left", store.ErrFull)
	}
	return err
}

// take returns the body, and gives its disk space back for the commit to use.
func (b *spooled) take() ([]byte, error) {
	if b.file == nil {
		return b.small, nil
	}
	raw := make([]byte, b.size)
	_, err := b.file.ReadAt(raw, 0)
	return raw, errors.Join(err, b.file.Truncate(0))
}
