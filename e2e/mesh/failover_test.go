//go:build linux

package mesh_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

// sends reports whether the relay says that an item has reached its mailbox.
func (s station) sends(item []byte) bool {
	path := filepath.Join(s.lab.t.TempDir(), "item")
	testkit.Must(s.lab.t, os.WriteFile(path, item, 0o600))
	argv := s.argv("curl", "--silent", "--noproxy", "*", "--fail", "--data-binary", "@"+path, s.URL+"/send")
	return exec.Command(argv[0], argv[1:]...).Run() == nil
}

func TestHomesBehindNATOutliveEitherListener(t *testing.T) {
	t.Parallel()
	lab, internet := newLab(t)
	var listeners [2]station
	for i := range listeners {
		listeners[i] = lab.machine(fmt.Sprint("listener", i)).plug("eth0", fmt.Sprint("11.0.0.", i+1), internet).serve("--mesh-listen", tcpPort)
	}
	// The invite names only the first listener. Homes learn of the second from the roster.
	n := newCommunity(t, listeners[0].Relay, listeners[0].cli())
	var homes [4]station
	var boxes [4]did.DID
	for i := range homes {
		pi, _ := lab.home(fmt.Sprint("pi", i), fmt.Sprint("11.0.0.1", i), "masquerade", internet)
		homes[i] = pi.serve()
		n.admit(homes[i].Relay, fmt.Sprint("home", i))
		boxes[i] = newIdentity(t, pi.cli(), homes[i].Relay)
	}
	n.admit(listeners[1].Relay, "library")

	// Each round has new sites, so no copy or remembered holder helps.
	round := func(step string, upset func()) {
		var keys [4]did.Key
		for i, home := range homes {
			carried(t, home.Relay, 2)
			keys[i] = did.NewKey()
		}
		within(t, 30*time.Second, step, func() {
			upset()
			for i, home := range homes {
				home.publish(keys[i], 1, step)
			}
			for i, from := range homes {
				for j := range homes {
					if i != j {
						from.serves(keys[j].DID(), step)
						testkit.Eventually(t, "the mail is delivered", func() bool { return from.sends(mailItem(t, keys[i], boxes[j])) })
					}
				}
			}
		})
	}
	round("sites and mail between all homes, with both listeners", func() {})
	for i, listener := range listeners {
		round(fmt.Sprint("after killing listener ", i), listener.Kill)
		listener.Start(t)
	}
	if !testkit.Long() {
		return
	}
	// A machine that loses power closes no connection. In this order, each loss
	// is of the listener that the circuits moved to in the round before.
	for i, listener := range listeners {
		round(fmt.Sprint("after a power cut at listener ", i), func() {
			listener.run("nft", "table ip cut { chain in { type filter hook input priority 0; policy drop; }; chain out { type filter hook output priority 0; policy drop; }; }")
			listener.Kill()
		})
		listener.run("nft", "delete table ip cut")
		listener.Start(t)
	}
}
