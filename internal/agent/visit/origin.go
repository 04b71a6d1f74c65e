package visit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"relayd/internal/agent/browser"
	"relayd/internal/agent/client"
	"relayd/internal/wire/card"
)

const (
	maxRedirects = 5
	// maxPageBytes bounds a page or file that is read as text.
	maxPageBytes = 8 << 20
)

// A download is the end of a chain of redirects. If that is a signed site, it
// has only the address.
type download struct {
	address
	status      int
	contentType string
	body        []byte
}

// get fetches an ordinary URL. allow judges each redirect before it is followed.
func (t trip) get(ctx context.Context, a address, limit int64, allow func(address) error) (download, error) {
	h := t.client.HTTP()
	h.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for range maxRedirects + 1 {
		d, location, err := getOnce(ctx, h, a, limit)
		if err != nil || location == "" {
			return d, err
		}
		if a, err = parseAddress(location, ""); err != nil {
			return download{}, fmt.Errorf("following a redirect: %w", err)
		}
		if err := allow(a); err != nil {
			return download{}, err
		}
		if !a.did.IsZero() {
			return download{address: a}, nil
		}
	}
	return download{}, fmt.Errorf("%s redirects more than %d times; check the URL", a.origin(), maxRedirects)
}

func getOnce(ctx context.Context, h *http.Client, a address, limit int64) (d download, location string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.url.String(), nil)
	if err != nil {
		return d, "", err
	}
	resp, err := h.Do(req)
	if err != nil {
		return d, "", &client.UnreachableError{Origin: a.origin(), Err: err}
	}
	defer resp.Body.Close()
	if next, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return d, next.String(), nil
	}
	d = download{address: a, status: resp.StatusCode, contentType: resp.Header.Get("Content-Type")}
	if d.status != http.StatusOK {
		return d, "", nil
	}
	if d.body, err = io.ReadAll(io.LimitReader(resp.Body, limit+1)); err != nil {
		return d, "", &client.UnreachableError{Origin: a.origin(), Err: err}
	}
	if int64(len(d.body)) > limit {
		return d, "", fmt.Errorf("%.200s is past the limit of %s; check the URL", a.url, humanize.IBytes(uint64(limit)))
	}
	return d, "", nil
}

func (d download) refusal() error {
	return fmt.Errorf("%.200s answered %d %s; check the URL", d.url, d.status, http.StatusText(d.status))
}

// getPage fetches an ordinary page, wherever it redirects to.
func (t trip) getPage(ctx context.Context, a address) (download, error) {
	d, err := t.get(ctx, a, maxPageBytes, func(address) error { return nil })
	if err == nil && d.did.IsZero() && d.status != http.StatusOK {
		return d, d.refusal()
	}
	return d, err
}

// landing is where an ordinary URL's redirects end. It is remembered, so that
// later calls find the same open page.
func (t trip) landing(ctx context.Context, a address) (address, error) {
	if known, ok := t.memory.landing(a, time.Now()); ok {
		return known, nil
	}
	d, err := t.getPage(ctx, a)
	if err != nil {
		return address{}, err
	}
	t.memory.keepLanding(a, d.address, time.Now())
	return d.address, nil
}

var errNoCard = errors.New("it has no agent card")

// originCard returns the card that an ordinary origin serves as its own. The
// first that is there decides, so a signed card that fails is not made up for
// by a bare one.
func (t trip) originCard(ctx context.Context, origin address) (card.Card, error) {
	stay := func(next address) error {
		if !browser.SameOrigin(next.url, origin.url) || !next.did.IsZero() {
			return errors.New("its agent card redirects elsewhere")
		}
		return nil
	}
	for _, path := range []string{card.WellKnownSignedPath, card.WellKnownPath, card.WellKnownLegacyPath} {
		a, err := origin.at(path)
		if err != nil {
			return card.Card{}, err
		}
		d, err := t.get(ctx, a, card.MaxBytes, stay)
		// A bare card is a file that someone saved, perhaps with a byte order mark.
		body := bytes.TrimSpace(bytes.TrimPrefix(d.body, []byte("\uFEFF")))
		switch {
		case err != nil:
			return card.Card{}, err
		// Object stores answer a miss with 403, and one-page apps with their HTML.
		case d.status == http.StatusNotFound, d.status == http.StatusGone, d.status == http.StatusForbidden,
			bytes.HasPrefix(body, []byte("<")):
		case d.status != http.StatusOK:
			return card.Card{}, d.refusal()
		case path == card.WellKnownSignedPath:
			verified, err := card.Verify(body)
			if err != nil {
				return card.Card{}, fmt.Errorf("its signed agent card fails verification: %w", err)
			}
			return verified.Card(), nil
		default:
			bare, err := card.ParseBare(body)
			if err != nil {
				return card.Card{}, fmt.Errorf("its agent card cannot be read: %w", err)
			}
			return bare, nil
		}
	}
	return card.Card{}, errNoCard
}
