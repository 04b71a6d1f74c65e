package visit

import (
	"fmt"
	"strings"
)

// A Warning is something that the reader of a result should know. In JSON it is
// one string.
type Warning struct {
	// fact is whole sentences, in the visitor's own words.
	fact string
	// cause may hold the words of a site or a gateway, so text output shows it
	// among the untrusted lines. It may be empty.
	cause string
}

func warningf(format string, args ...any) Warning { return Warning{fact: fmt.Sprintf(format, args...)} }

// because gives the cause of the warning's last sentence.
func (w Warning) because(cause error) Warning { return Warning{w.fact, cause.Error()} }

// and adds a second warning to one that has no cause.
func (w Warning) and(next Warning) Warning {
	return Warning{strings.TrimSpace(w.fact + " " + next.fact), next.cause}
}

func (w Warning) String() string {
	if w.cause == "" {
		return w.fact
	}
	return strings.TrimSuffix(w.fact, ".") + ": " + w.cause + "."
}

// MarshalText is [Warning.String].
func (w Warning) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// describe adds the fact to ours and the cause to theirs, the untrusted lines.
func (w Warning) describe(ours, theirs *lines) {
	if w.cause == "" {
		ours.addIf("Warning", w.fact)
		return
	}
	ours.add("Warning: %s (the cause is below).", strings.TrimSuffix(w.fact, "."))
	theirs.add("Cause: %s.", w.cause)
}
