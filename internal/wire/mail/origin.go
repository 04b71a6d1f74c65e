package mail

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// ErrLoginInURL refuses a URL with "user:password@". It never repeats the URL,
// which would put the password in a terminal or a log.
var ErrLoginInURL = errors.New("the URL has a user name or password, which relayd does not send, " +
	"since relays and doors are open to everyone; take out the part before the @, and have any proxy let requests through without a login")

// BareOrigin is [Origin] for a relay's URL that a person typed. It refuses
// whatever Origin would drop: a login, a path, a query or a fragment.
func BareOrigin(typed string) (string, error) {
	// A password with a "/" or "#" in it does not parse as one, so look for the "@" itself.
	if strings.Contains(typed, "@") {
		return "", ErrLoginInURL
	}
	origin, err := Origin(typed)
	if err != nil {
		return "", err
	}
	switch u, _ := url.Parse(strings.TrimSpace(typed)); { // Origin has parsed it.
	case strings.Trim(u.Path, "/") != "":
		return "", fmt.Errorf("the URL has a path, and a relay's URL has no path; use %s", origin)
	case u.RawQuery != "" || u.Fragment != "":
		return "", fmt.Errorf(`the URL has a part after "?" or "#", which is never sent to a relay; use %s`, origin)
	}
	return origin, nil
}

// HasLogin reports whether a URL has "user:password@" or "user@" before its host.
func HasLogin(rawURL string) bool {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	return (err == nil && u.User != nil) || (err != nil && strings.Contains(rawURL, "@"))
}
