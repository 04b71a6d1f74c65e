package testkit

import (
	"slices"
	"testing"
)

var raceDaemons bool

// RaceDaemons makes this package's tests run `serve`, `agent` and `mcp` under the
// race detector, whenever the tests themselves are. Call it from init.
//
// Such a process is several times slower and larger, so the long tests, which
// judge time and memory, keep the plain binary. So does a [CLI] with an Argv.
func RaceDaemons() { raceDaemons = builtWithRace && !Long() }

// raceOptions end a process at its first race, which fails the test that needs it.
const raceOptions = "GORACE=halt_on_error=1 atexit_sleep_ms=0"

// binaryToRun returns the build of this version that runs a command.
func binaryToRun(t testing.TB, args []string) string {
	t.Helper()
	if raceDaemons && len(args) > 0 && slices.Contains([]string{"serve", "agent", "mcp"}, args[0]) {
		return BinaryFor(t, "race", "CGO_ENABLED=1", "GOFLAGS=-race")
	}
	return Binary(t)
}
