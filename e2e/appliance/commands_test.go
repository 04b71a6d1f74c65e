//go:build linux

package appliance_test

import (
	"path/filepath"
	"testing"

	"relayd/internal/testkit"
)

func TestCommandsKeepTextAsText(t *testing.T) {
	t.Parallel()
	r := noBoard(t).StartRelay(t, "--name", hostile)
	shows := func(who testkit.CLI, args ...string) {
		t.Helper()
		for _, args := range [][]string{args, append(args, "--json")} {
			stdout, stderr, err := who.Try(t, args...)
			if err != nil {
				t.Fatalf("%q: %v\n%s", args, err, stderr)
			}
			wantIn(t, stdout, "<script>", "[2J")
			wantNotIn(t, stdout+stderr, rawControls...)
		}
	}
	shop, visitor := testkit.NewUser(t), testkit.NewUser(t)
	var owner, stranger struct {
		DID string `json:"did"`
	}
	shop.JSON(t, &owner, "init", "--relay", r.URL)
	visitor.JSON(t, &stranger, "init", "--relay", r.URL, "--name", hostile)
	r.Run(t, "admin", "allow", stranger.DID, "--label", hostile)
	shows(r.CLI, "status", "--data", r.Data)
	shows(r.CLI, "admin", "sites", "--data", r.Data)
	shows(visitor, "whoami")

	visitor.Run(t, "contact", "dm", owner.DID, hostile, "--connect", r.URL+"/card/"+owner.DID)
	shows(shop, "contact", "pending")
	shop.Run(t, "contact", "approve", stranger.DID)
	shows(shop, "contact", "list")
	shows(shop, "inbox")

	// An error repeats what was typed.
	for _, args := range [][]string{{"setup", "--domain", hostile}, {"serve", "--listen", hostile}, {"doctor", "--domain", hostile}, {hostile}} {
		settings := filepath.Join(testkit.WriteFiles(t, t.TempDir(), map[string]string{"relayd.toml": ""}), "relayd.toml")
		stdout, stderr, _ := testkit.CLI{Env: []string{"RELAYD_CONFIG=" + settings, "RELAYD_DATA=" + t.TempDir()}}.Try(t, args...)
		wantIn(t, stderr, "<script>")
		wantNotIn(t, stdout+stderr, rawControls...)
	}
	wantNotIn(t, r.Log(), rawControls...)
}
