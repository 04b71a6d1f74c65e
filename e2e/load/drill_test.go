//go:build linux

package load_test

import (
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/site"
)

// What must hold in every drill. The bound is on anonymous memory: the kernel can
// drop the rest of what is resident, which is the mapped program and database.
const (
	memoryBound = 128 * mib
	pageBound   = time.Second
)

// scale is a drill's size: short among the other tests, full in scripts/drill.
func scale[T any](short, full T) T {
	if testkit.Long() {
		return full
	}
	return short
}

// A drill is a relay with one hosted page, which a bystander reads throughout.
type drill struct {
	*testkit.Relay
	path string
}

var bystanderPage = prose(0, 16*kib)

func newDrill(t *testing.T, flags ...string) drill {
	testkit.SkipIfShort(t, "it is a drill")
	r := testkit.StartRelay(t, flags...)
	return drill{r, publish(t, r, files{site.Index: bystanderPage})}
}

// during runs load, and fails if the relay takes too much memory meanwhile, or
// the bystander goes without the page. Only the full drill judges how long the
// page takes, since the short one shares the machine with other tests.
func (d drill) during(t *testing.T, load func()) {
	t.Helper()
	d.Usage(t) // It skips where memory cannot be read.
	peak, stop, slowest := peakUsage(d.Process), make(chan struct{}), make(chan time.Duration)
	go func() {
		var most time.Duration
		for {
			began := time.Now()
			if err := shows(d.URL+d.path, bystanderPage); err != nil {
				t.Errorf("the hosted page: %v", err)
			}
			most = max(most, time.Since(began))
			select {
			case <-time.After(50 * time.Millisecond):
			case <-stop:
				slowest <- most
				return
			}
		}
	}()
	defer func() {
		close(stop)
		memory, wait := peak(), <-slowest
		t.Logf("peak memory %.0f MiB anonymous, %.0f MiB resident; slowest hosted page %s",
			testkit.MiB(memory.Anonymous), testkit.MiB(memory.Resident), wait.Round(time.Millisecond))
		if memory.Anonymous > memoryBound {
			t.Errorf("the relay took over %d MiB", memoryBound/mib)
		}
		if testkit.Long() && wait > pageBound {
			t.Errorf("the hosted page took over %s", pageBound)
		}
	}()
	load()
}

// crash restarts the relay with kill -9.
func (d drill) crash(t *testing.T) {
	d.Kill()
	d.Start(t)
}

// step runs one load as a subtest, on a relay that has just been killed and started
// again. So it begins with an idle relay's memory, and with only what was on the disk.
func (d drill) step(t *testing.T, name string, load func(t *testing.T)) {
	d.crash(t)
	t.Run(name, func(t *testing.T) { d.during(t, func() { load(t) }) })
}
