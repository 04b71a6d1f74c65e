package pages

import "net/http"

// A Policy is a [Place] for callers that have no request at hand. Prefer
// [Place.SetHeaders].
type Policy []string

// The policies of [UnderPath] and [OnOrigin].
var (
	SharedOrigin = Policy(plainPathPolicy)
	OwnOrigin    = Policy(ownOriginPolicy)
)

// SetHeaders sets what every response of a site carries.
func (p Policy) SetHeaders(h http.Header) {
	OnOrigin.SetHeaders(h, nil)
	delete(h, "Origin-Agent-Cluster")
	h["Content-Security-Policy"] = p
}
