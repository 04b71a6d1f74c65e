package setup

import "bytes"

// Unfinished reports whether text is what a power cut leaves of [Template]: its
// beginning, without both "data" and "listen", or padded with zero bytes. A relay
// started with that would make a new peer key in another folder.
func Unfinished(text []byte) bool {
	written := bytes.TrimRight(text, "\x00")
	return bytes.HasPrefix(Template, written) && (len(written) < len(text) || !bytes.Contains(written, []byte(`listen = ":80"`)))
}
