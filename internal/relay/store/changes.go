package store

import "relayd/internal/wire/did"

// AfterChange adds f to the function of [Store.OnChange], which must be set
// already. f is called after it, and under the same rules.
func (s *Store) AfterChange(f func(Kind, did.DID)) {
	earlier := *s.onChange.Load()
	s.OnChange(func(kind Kind, id did.DID) {
		earlier(kind, id)
		f(kind, id)
	})
}
