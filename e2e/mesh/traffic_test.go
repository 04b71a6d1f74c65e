//go:build linux

package mesh_test

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"relayd/internal/testkit"
)

// traffic is the bytes that m's eth0 has sent and received, with Ethernet headers.
func (m machine) traffic() (total int) {
	argv := m.argv("cat", "/sys/class/net/eth0/statistics/rx_bytes", "/sys/class/net/eth0/statistics/tx_bytes")
	out, err := exec.Command(argv[0], argv[1:]...).Output()
	testkit.Must(m.lab.t, err)
	for text := range strings.FieldsSeq(string(out)) {
		count, err := strconv.Atoi(text)
		testkit.Must(m.lab.t, err)
		total += count
	}
	return total
}

// The simulated network has only QUIC, so this measures TCP.
func TestAnIdleHomeSendsLittleOverTCP(t *testing.T) {
	testkit.NeedLong(t)
	t.Parallel()
	lab, internet := newLab(t)
	pi, _ := lab.home("pi", "11.0.0.10", "masquerade", internet)
	var flags []string
	for i := range 2 {
		listener := lab.machine(fmt.Sprint("listener", i)).plug("eth0", fmt.Sprint("11.0.0.", i+1), internet).serve("--mesh-listen", tcpPort)
		flags = append(flags, "--peer", listener.info().Addrs[0])
	}
	carried(t, pi.serve(flags...).Relay, 2)
	time.Sleep(75 * time.Second) // The streams of its start are closed after a minute.
	before := pi.traffic()
	time.Sleep(time.Minute)
	perDay := float64(pi.traffic()-before) * 24 * 60 / 1e6
	if t.Logf("an idle home with two carriers uses %.1f MB a day", perDay); perDay > 8 {
		t.Error("that is above 8 MB")
	}
}
