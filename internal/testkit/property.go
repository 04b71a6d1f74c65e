package testkit

import (
	"flag"
	"os"
	"testing"

	"pgregory.net/rapid"
)

func init() {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1") // rapid has defined it. The command line is parsed later, and wins.
	}
}

// Property is rapid.Check with the same cases at every run. -rapid.seed=0 tries others.
func Property(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, holds)
}
