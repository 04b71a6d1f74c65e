package mesh_test

import (
	"testing"

	"github.com/google/shlex"

	"relayd/internal/relay/mesh/community"
	"relayd/internal/testkit"
)

// A neighbourhood is a community and its organiser.
type neighbourhood struct {
	t         *testing.T
	organiser testkit.CLI
	invite    string
}

// newCommunity makes first the organiser's relay, by the commands in the manual.
func newCommunity(t *testing.T, first *testkit.Relay, organiser testkit.CLI) *neighbourhood {
	t.Helper()
	n := &neighbourhood{t: t, organiser: organiser}
	organiser.Run(t, "init", "--relay", first.URL)
	var printed struct {
		Invite string `json:"invite"`
	}
	organiser.JSON(t, &printed, "community", "new", "Elm Street")
	first.Run(t, "mesh", "join", printed.Invite)
	n.renewInvite()
	return n
}

func (n *neighbourhood) run(args ...string) string {
	n.t.Helper()
	return n.organiser.Run(n.t, append([]string{"community"}, args...)...)
}

func (n *neighbourhood) renewInvite() { n.invite = n.run("invite") }

// ask joins with the invite, and returns the arguments of the `community add`
// line that this prints.
func (n *neighbourhood) ask(r *testkit.Relay) []string {
	n.t.Helper()
	var printed struct {
		Add string `json:"add"`
	}
	r.CLI.JSON(n.t, &printed, "mesh", "join", n.invite, "--data", r.Data)
	words, err := shlex.Split(printed.Add)
	testkit.Must(n.t, err)
	return words[2:]
}

// admit makes r a member, and waits until others can reach it.
func (n *neighbourhood) admit(r *testkit.Relay, name string) *testkit.Relay {
	n.t.Helper()
	n.run(append(n.ask(r), "--name", name)...)
	return carried(n.t, r, 1)
}

// carried waits until r can be reached through that many carriers.
func carried(t *testing.T, r *testkit.Relay, carriers int) *testkit.Relay {
	t.Helper()
	testkit.Eventually(t, "the relay has its carriers", func() bool {
		count := 0
		for _, p := range peers(t, r) {
			if p.Carrier {
				count++
			}
		}
		return count >= carriers
	})
	return r
}

func meshStatus(t *testing.T, r *testkit.Relay) (status community.Status) {
	t.Helper()
	r.CLI.JSON(t, &status, "mesh", "status", "--data", r.Data)
	return status
}

// lineOf returns a member's line in the status, or the zero value.
func lineOf(status community.Status, name string) community.RelayStatus {
	for _, line := range status.Relays {
		if line.Name == name {
			return line
		}
	}
	return community.RelayStatus{}
}
