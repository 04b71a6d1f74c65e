package client

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"relayd/internal/safetext"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
)

const (
	// maxRefusalBytes leaves room for the card in a 421.
	maxRefusalBytes = 2 * card.MaxBytes
	// maxMissingBytes leaves room in a 409 for every blob of the largest site.
	maxMissingBytes = 16 << 20
)

// refusal turns a response other than 200 into an error, whether it came from a
// relay or from a proxy in front of one.
func refusal(origin string, resp *http.Response) *api.Error {
	e := &api.Error{}
	limit := int64(maxRefusalBytes)
	if resp.StatusCode == http.StatusConflict && resp.Request.Method == http.MethodPost {
		limit = maxMissingBytes
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, limit)) // The status stands without it.
	if canon.Unmarshal(body, e) == nil && e.Code != "" {
		e.Message = fmt.Sprintf("%s says: %s", origin, safetext.Line(fmt.Sprintf("%.1000s", e.Message)))
	} else {
		e = foreignRefusal(origin, resp)
	}
	e.Status, e.RetryAfter = resp.StatusCode, api.RetryAfter(resp.Header)
	return e
}

func foreignRefusal(origin string, resp *http.Response) *api.Error {
	answer := fmt.Sprintf("%s answered %d %s", origin, resp.StatusCode, http.StatusText(resp.StatusCode))
	switch status := resp.StatusCode; {
	case status/100 == 3:
		return api.Errorf("", "%s, pointing to %.200q; use that address instead", answer, resp.Header.Get("Location"))
	case status == http.StatusRequestEntityTooLarge:
		return api.Errorf(api.TooLarge, "%s; a proxy in front of the relay may have a lower limit (in nginx, client_max_body_size), so ask its operator", answer)
	case status == http.StatusTooManyRequests:
		return api.Errorf(api.RateLimited, "%s; try again later", answer)
	case status >= 500:
		return api.Errorf(api.Unreachable, "%s; it may be down, so try again later", answer)
	}
	return api.Errorf("", "%s; check the URL", answer)
}

// Code is the code of the *api.Error in err, or empty.
func Code(err error) api.Code {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Code
	}
	return ""
}

// Status is the HTTP status of the *api.Error in err, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Status
	}
	return 0
}
