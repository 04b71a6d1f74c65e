package mail

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// The answer to a trust query is one of these, a space, and the DID asked about.
const (
	trustedWord = "trusted"
	unknownWord = "unknown"
)

var reservedText = regexp.MustCompile(`^((contact/redeem|trust/status) |(trusted|unknown) did:key:)\S+$`)

// TrustAnswer is the text that answers a trust query about subject.
func TrustAnswer(subject string, trusted bool) string {
	if trusted {
		return trustedWord + " " + subject
	}
	return unknownWord + " " + subject
}

// Reserved reports whether the protocol signs this text for another purpose. A
// signature does not cover the method, so such a text is never accepted as a
// message: it could be a replay.
func Reserved(text string) bool { return reservedText.MatchString(text) }

// CheckText says why a text cannot be sent as a message.
func CheckText(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("the message is empty; give it some text")
	case len(text) > MaxTextBytes:
		return fmt.Errorf("the message is over the limit of %d bytes; shorten it, or publish it and send a link", MaxTextBytes)
	case !utf8.ValidString(text):
		return errors.New("the message is not UTF-8 text; convert it first")
	case Reserved(text):
		return errors.New("the protocol reserves that very text; add a word to it")
	}
	return nil
}
