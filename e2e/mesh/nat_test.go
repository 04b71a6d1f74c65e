//go:build linux

package mesh_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
)

const tcpPort, quicPort = "/ip4/0.0.0.0/tcp/4001", "/ip4/0.0.0.0/udp/4001/quic-v1"

// A station is a relay on a machine of the lab.
type station struct {
	machine
	*testkit.Relay
}

func (m machine) serve(flags ...string) station {
	return station{m, m.cli().StartRelay(m.lab.t, flags...)}
}

func (s station) info() (i api.Info) {
	testkit.Must(s.lab.t, json.Unmarshal([]byte(s.get(s.URL+"/info")), &i))
	return i
}

func (s station) publish(key did.Key, ts int64, text string) {
	path := filepath.Join(s.lab.t.TempDir(), "envelope")
	testkit.Must(s.lab.t, os.WriteFile(path, envelope(s.lab.t, key, ts, text), 0o600))
	s.run("curl", "--silent", "--noproxy", "*", "--fail-with-body", "--data-binary", "@"+path, s.URL+"/site")
}

func (s station) serves(id did.DID, text string) {
	testkit.Eventually(s.lab.t, s.name+" serves the site", func() bool { return s.get(s.URL+"/"+id.ZKey()+"/") == text })
}

func (s station) link(to station) (link p2p.Peer) {
	id, all := to.info().PeerID, peers(s.lab.t, s.Relay)
	if i := slices.IndexFunc(all, func(p p2p.Peer) bool { return p.ID == id }); i >= 0 {
		link = all[i]
	}
	return link
}

func TestALargeSiteIsServedFromBehindNAT(t *testing.T) {
	t.Parallel()
	for name, listen := range map[string]string{"TCP": tcpPort, "QUIC": quicPort} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab, internet := newLab(t)
			carrier := lab.machine("carrier").plug("eth0", "11.0.0.1", internet).serve("--mesh-listen", listen)
			seed := carrier.info().Addrs[0]
			gateway := lab.machine("gateway").plug("eth0", "11.0.0.2", internet).serve("--mesh-listen", listen, "--peer", seed)
			pi, router := lab.home("pi", "11.0.0.10", "masquerade", internet)
			// Left alone, the Pi would dial the gateway and spare it the circuit.
			router.run("nft", "add rule ip home through ip daddr 11.0.0.2 reject")
			a := pi.serve("--mesh-listen", listen, "--peer", seed)

			// Each step has a new DID, so no copy or remembered holder helps.
			text := noise(8<<20 - 1024)
			fetch := func(step string, upset func()) {
				key := did.NewKey()
				a.publish(key, 1, text)
				upset()
				within(t, 30*time.Second, step, func() { gateway.serves(key.DID(), text) })
				if link := gateway.link(a); !link.Relayed || link.Routes {
					t.Errorf("%s: the gateway reached the Pi by %+v", step, link)
				}
			}
			fetch("8 MiB over a circuit", func() {})
			if out := a.Run(t, "mesh", "peers"); !strings.Contains(out, "11.0.0.10") {
				t.Errorf("the Pi does not know its observed address:\n%s", out)
			}
			fetch("after restarting the public nodes", func() {
				carrier.Kill()
				gateway.Kill()
				carrier.Start(t)
				gateway.Start(t)
			})
			fetch("after the home's address changes", func() {
				router.ip("address delete 11.0.0.10/24 dev wan")
				router.ip("address add 11.0.0.11/24 dev wan")
			})
			fetch("after the Pi's own address changes", func() {
				pi.ip("address delete 192.168.1.2/24 dev eth0")
				pi.ip("address add 192.168.1.3/24 dev eth0")
				pi.ip("route replace default via 192.168.1.1")
			})
		})
	}
}

func TestMailReachesAHomeBehindNAT(t *testing.T) {
	t.Parallel()
	lab, internet := newLab(t)
	carrier := lab.machine("carrier").plug("eth0", "11.0.0.1", internet).serve("--mesh-listen", tcpPort)
	var homes [2]station
	var users [2]testkit.CLI
	var ids [2]did.DID
	for i := range homes {
		pi, _ := lab.home("pi"+strconv.Itoa(i), "11.0.0.1"+strconv.Itoa(i), "masquerade", internet)
		homes[i], users[i] = pi.serve(), pi.cli()
		homes[i].Run(t, "mesh", "join", carrier.Run(t, "mesh", "invite"))
		ids[i] = newIdentity(t, users[i], homes[i].Relay)
	}
	users[1].Run(t, "profile", "set", "--connect-policy", "open", "--dm-policy", "gate")
	testkit.Eventually(t, "the card is found", func() bool { return homes[0].get(homes[0].URL+"/card/"+ids[1].String()) != "" })
	converse(t, users[0], users[1], ids[1])
	if link := homes[0].link(homes[1]); !link.Relayed {
		t.Errorf("the homes are linked by %+v", link)
	}
}

func TestTwoHomesPunchAHoleOrElseUseACircuit(t *testing.T) {
	t.Parallel()
	for masquerade, punched := range map[string]bool{"masquerade": true, "masquerade fully-random": false} {
		t.Run(masquerade, func(t *testing.T) {
			t.Parallel()
			lab, internet := newLab(t)
			carrier := lab.machine("carrier").plug("eth0", "11.0.0.1", internet).serve("--mesh-listen", quicPort)
			var homes [2]station
			for i := range homes {
				pi, _ := lab.home("pi"+strconv.Itoa(i), "11.0.0.1"+strconv.Itoa(i), masquerade, internet)
				homes[i] = pi.serve("--mesh-listen", quicPort)
				homes[i].Run(t, "mesh", "join", carrier.Run(t, "mesh", "invite"))
			}
			key := did.NewKey()
			homes[0].publish(key, 1, "hello")
			time.Sleep(2 * time.Second) // libp2p polls for an observed address before it will punch.
			homes[1].serves(key.DID(), "hello")
			testkit.Eventually(t, "the homes are linked as expected", func() bool {
				link := homes[1].link(homes[0])
				return link.ID != "" && link.Relayed != punched && !link.Routes
			})
		})
	}
}
