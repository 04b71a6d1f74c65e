//go:build linux

package mesh_test

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/api"
)

// A lab is a small internet in network namespaces. None of them has a link to
// the machine's own network, so its public-looking addresses lead nowhere else.
type lab struct {
	t      *testing.T
	prefix string
	links  int
}

// A machine is one namespace.
type machine struct {
	lab  *lab
	name string
}

func newLab(t *testing.T) (l *lab, internet machine) {
	testkit.NeedRoot(t)
	for _, program := range []string{"ip", "nft", "curl"} {
		testkit.Need(t, program)
	}
	l = &lab{t: t, prefix: "relayd-" + rand.Text()[:8] + "-"}
	return l, l.newSwitch("internet")
}

func (l *lab) machine(name string) machine {
	m := machine{l, l.prefix + name}
	if out, err := exec.Command("ip", "netns", "add", m.name).CombinedOutput(); err != nil {
		testkit.Missing(l.t, fmt.Sprintf("the right to make network namespaces (%s)", out))
	}
	l.t.Cleanup(func() { testkit.Must(l.t, exec.Command("ip", "netns", "delete", m.name).Run()) })
	m.ip("link set lo up")
	return m
}

func (l *lab) newSwitch(name string) machine {
	m := l.machine(name)
	m.ip("link add switch up type bridge")
	return m
}

func (m machine) argv(args ...string) []string {
	return append([]string{"ip", "netns", "exec", m.name}, args...)
}

func (m machine) run(args ...string) {
	m.lab.t.Helper()
	argv := m.argv(args...)
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		m.lab.t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
}

func (m machine) ip(command string) { m.run(strings.Fields("ip " + command)...) }

// plug gives m an interface with an address, on a switch.
func (m machine) plug(device, address string, into machine) machine {
	m.lab.links++
	port := "port" + strconv.Itoa(m.lab.links)
	m.ip("link add " + device + " up type veth peer name " + port + " netns " + into.name)
	m.ip("address add " + address + "/24 dev " + device)
	into.ip("link set " + port + " up master switch")
	return m
}

// home returns a machine at 192.168.1.2 and its router, which masquerades as
// public and lets nothing in. masquerade is that nftables statement.
func (l *lab) home(name, public, masquerade string, internet machine) (pi, router machine) {
	router = l.newSwitch(name+"-router").plug("wan", public, internet)
	router.ip("address add 192.168.1.1/24 dev switch")
	router.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
	router.run("nft", `table ip home {
		chain out { type nat hook postrouting priority srcnat; oifname "wan" `+masquerade+`; }
		chain through { type filter hook forward priority filter; iifname "wan" ct state != established drop; }
		chain in { type filter hook input priority filter; iifname "wan" drop; }
	}`)
	pi = l.machine(name).plug("eth0", "192.168.1.2", router)
	pi.ip("route add default via 192.168.1.1")
	return pi, router
}

// cli runs relayd on m.
func (m machine) cli() testkit.CLI {
	return testkit.CLI{Argv: m.argv(testkit.Binary(m.lab.t)), Env: []string{"RELAYD_HOME=" + m.lab.t.TempDir()}}
}

// get makes a request from m. The body is empty unless the answer is a fresh 200.
func (m machine) get(url string) string {
	argv := m.argv("curl", "--silent", "--noproxy", "*", "--include", url)
	out, _ := exec.Command(argv[0], argv[1:]...).Output() // A failure leaves no status.
	head, body, _ := strings.Cut(string(out), "\r\n\r\n")
	if !strings.HasPrefix(head, "HTTP/1.1 200") || strings.Contains(head, "\r\n"+api.StaleHeader+":") {
		return ""
	}
	return body
}
