package visit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"time"

	"github.com/dustin/go-humanize"

	"relayd/internal/agent/client"
	"relayd/internal/pages"
)

const (
	maxRedirects = 5
	// maxPageBytes bounds a page or file that is read as text.
	maxPageBytes = 8 << 20
)

// A download is the end of a chain of redirects. If that is a signed site, or a
// host that says that it serves one, it has no body.
type download struct {
	address
	status      int
	contentType string
	body        []byte
}

// get fetches an ordinary URL. allow judges each redirect before it is followed.
func (t visit) get(ctx context.Context, a address, limit int64, allow func(address) error) (download, error) {
	h := t.client.HTTP()
	h.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	// Some pages set a cookie and redirect to themselves.
	h.Jar, _ = cookiejar.New(nil) // It has no error to give.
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
	if id := client.ClaimedDID(resp.Header); !id.IsZero() {
		return download{address: address{url: a.url, did: id, kind: pages.OnOwnDomain}, status: resp.StatusCode}, "", nil
	}
	if next, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		next.Fragment = cmp.Or(next.Fragment, a.url.Fragment)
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
func (t visit) getPage(ctx context.Context, a address) (download, error) {
	d, err := t.get(ctx, a, maxPageBytes, func(address) error { return nil })
	if err == nil && d.did.IsZero() && d.status != http.StatusOK {
		return d, d.refusal()
	}
	return d, err
}

// redirectEnd follows the redirects of an ordinary URL. The result is remembered, so that
// later calls find the same open page.
func (t visit) redirectEnd(ctx context.Context, a address) (address, error) {
	if known, ok := t.memory.redirectEnd(a, time.Now()); ok {
		return known, nil
	}
	d, err := t.getPage(ctx, a)
	if err != nil {
		return address{}, err
	}
	t.memory.keepRedirectEnd(a, d.address, time.Now())
	return d.address, nil
}
