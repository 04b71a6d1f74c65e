package visit

import "relayd/internal/agent/account"

// RelaysOf is [Options.Relays] for an identity.
func RelaysOf(a *account.Account) (lookup string, trusted []string, err error) {
	s, err := a.Settings()
	return s.Relay.URL, s.RelayURLs(), err
}
