package client

import (
	"context"
	"fmt"
	"net/http"

	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/siteaddr"
)

// ClaimedDID is the DID whose site a host says that it serves, or zero. Only the
// site can be verified, and not that it belongs on that host.
func ClaimedDID(response http.Header) did.DID {
	id, _ := did.Parse(response.Get(siteaddr.DIDHeader))
	return id
}

// ClaimedAddress asks the host of an ordinary URL whose site it serves.
func (c *Client) ClaimedAddress(ctx context.Context, url string) (Address, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, url, nil)
	if err != nil {
		return Address{}, err
	}
	resp, err := c.HTTP().Do(req)
	if err != nil {
		return Address{}, &UnreachableError{Origin: originOf(req), Err: err}
	}
	resp.Body.Close()
	end := resp.Request.URL.String()
	// A name on a gateway redirects to an address that holds the DID.
	if address, err := ParseAddress(end); err != nil || !address.DID.IsZero() {
		return address, err
	}
	id := ClaimedDID(resp.Header)
	if id.IsZero() {
		return Address{}, fmt.Errorf("%s names no DID, so there is no signature to verify; give a DID, or an address that ends in /z6Mk…", url)
	}
	origin, err := mail.Origin(end)
	return Address{DID: id, Gateway: origin, OnOrigin: true, URL: end}, err
}
