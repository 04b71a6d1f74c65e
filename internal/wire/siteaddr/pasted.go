package siteaddr

import (
	"net/url"
	"slices"
	"strings"

	"relayd/internal/wire/did"
)

// punctuation is what a sentence or a chat program leaves around an address.
const punctuation = " \u00a0\ufeff\u200b\u200e\u200f.,;:!?()[]{}<>\"'`*‘’“”«»…。、，！？（）「」"

// TrimPunctuation removes what a sentence has left at the end of an address.
func TrimPunctuation(text string) string { return strings.TrimRight(text, punctuation) }

// ProfilePath is the path of a DID's profile on every gateway.
func ProfilePath(id did.DID) string { return "/a/" + id.ZKey() }

// A Pasted is an address that names a DID, as a person pastes it.
type Pasted struct {
	DID did.DID
	// Page is the decoded path within the site, from its "/". It is empty where
	// the address names the DID itself, or its card or profile.
	Page string
}

// ParsePasted finds the DID in a DID, a zKey, the URL of a site, card or profile
// on any gateway, or that of a site's origin. It reports false for anything else.
func ParsePasted(text string) (Pasted, bool) {
	text = strings.Trim(strings.TrimSpace(text), punctuation)
	text, _, _ = strings.Cut(text, "#")
	text, _, _ = strings.Cut(text, "?")
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		text = rest
	}
	if decoded, err := url.PathUnescape(text); err == nil {
		text = decoded
	}
	first, rest, hasPath := strings.Cut(text, "/")
	if id, err := did.ParseTyped(first); err == nil && !hasPath {
		return Pasted{DID: id}, true
	} else if err == nil {
		return Pasted{id, "/" + rest}, true
	}
	if id, _, ok := ParseHost(Hostname(first)); ok {
		return Pasted{id, "/" + rest}, true
	}
	if first == "a" { // A profile's path with no host.
		rest = text
	}
	first, rest, _ = strings.Cut(rest, "/")
	if id, err := did.ParseTyped(first); err == nil {
		return Pasted{id, "/" + rest}, true
	}
	key, _, _ := strings.Cut(rest, "/")
	if id, err := did.ParseTyped(key); err == nil && slices.Contains([]string{"a", "card", "site"}, first) {
		return Pasted{DID: id}, true
	}
	return Pasted{}, false
}

// zKeyLength is the length of every zKey.
const zKeyLength = 48

// CorrectPath returns the path that was meant by one that starts with a whole
// DID in place of a zKey, or whose key has punctuation after it. It reports
// false for every other path, and is quick about those that are right.
func CorrectPath(path string) (string, bool) {
	prefix := "/"
	if strings.HasPrefix(path, "/a/") {
		prefix = "/a/"
	}
	key, rest, hasRest := strings.Cut(strings.TrimPrefix(path, prefix), "/")
	if len(key) <= zKeyLength {
		return "", false
	}
	id, err := did.ParseTyped(TrimPunctuation(key))
	if err != nil {
		return "", false
	}
	if hasRest || prefix == "/" {
		rest = "/" + rest
	}
	return prefix + id.ZKey() + rest, true
}
