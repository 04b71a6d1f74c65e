package author

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
)

// secretOverlap is longer than the part of any secret that it is known by, even
// in UTF-16. It is even, so that UTF-16 stays aligned.
const secretOverlap = 256

// A secretFinder holds the forms in which another program might have saved the
// key that will sign the site.
type secretFinder [][]byte

func newSecretFinder(key did.Key) secretFinder {
	seed := key.Seed()
	lower := hex.EncodeToString(seed[:])
	// Thirty bytes end on a whole base64 group, whatever follows them.
	return secretFinder{
		seed[:], []byte(lower), []byte(strings.ToUpper(lower)),
		base64.StdEncoding.AppendEncode(nil, seed[:30]), base64.URLEncoding.AppendEncode(nil, seed[:30]),
	}
}

// in reports whether a part of a file holds that key, or any secret that relayd
// writes. byteOrderMark is the file's, if the part lacks it.
func (f secretFinder) in(byteOrderMark, part []byte) bool {
	if byteOrderMark != nil {
		part = slices.Concat(byteOrderMark, part)
	}
	return home.ContainsSecret(part) || slices.ContainsFunc(f, func(secret []byte) bool { return bytes.Contains(part, secret) })
}

// utf16Mark returns a copy of the byte order mark of UTF-16 text, or nil.
func utf16Mark(start []byte) []byte {
	if home.IsUTF16(start) {
		return slices.Clone(start[:2])
	}
	return nil
}
