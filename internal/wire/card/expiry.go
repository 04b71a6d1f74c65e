package card

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"
)

// ErrExpired is wrapped when a grant or a membership is past its "exp".
var ErrExpired = errors.New("expired")

// An Expiry is Unix seconds. It is also read from a fraction or from RFC 3339.
type Expiry int64

// maxExpiry is the end of the year 9999, past which a time cannot be printed.
const maxExpiry = 253402300799

// Time returns e in UTC.
func (e Expiry) Time() time.Time { return time.Unix(int64(e), 0).UTC() }

// UnmarshalJSON reads a number or an RFC 3339 string.
func (e *Expiry) UnmarshalJSON(raw []byte) error {
	var seconds float64
	if json.Unmarshal(raw, &seconds) == nil {
		*e = Expiry(min(max(seconds, 0), maxExpiry))
		return nil
	}
	var t time.Time
	if json.Unmarshal(raw, &t) != nil {
		return errors.New("neither Unix seconds nor an RFC 3339 time")
	}
	*e = Expiry(t.Unix())
	return nil
}
