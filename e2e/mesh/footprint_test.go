//go:build linux

package mesh_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

var idleFor = flag.Duration("idle", 30*time.Second, "how long BenchmarkIdleMesh watches")

// counter reads a number from one of a relay's files in /proc.
func counter(t testing.TB, r *testkit.Relay, file, name string) (n float64) {
	raw, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", r.Cmd.Process.Pid, file))
	testkit.Must(t, err)
	_, rest, _ := strings.Cut(string(raw), "\n"+name+":")
	_, err = fmt.Sscan(rest, &n)
	testkit.Must(t, err)
	return n
}

// fiveNodes each host a site, and have read their neighbour's.
func fiveNodes(b *testing.B) (relays []*testkit.Relay, ids []did.DID) {
	relays = append(relays, listening(b))
	for i := range 5 {
		if i > 0 {
			relays = append(relays, member(b, relays[0]))
		}
		key := did.NewKey()
		publish(b, relays[i], key, 1, "hello")
		ids = append(ids, key.DID())
	}
	for i, r := range relays {
		serves(b, r, ids[(i+1)%len(ids)], "hello")
	}
	return relays, ids
}

// BenchmarkIdleMesh reports the most that one of five idle relays holds and writes.
func BenchmarkIdleMesh(b *testing.B) {
	relays, _ := fiveNodes(b)
	time.Sleep(5 * time.Second)
	var resident, written float64
	for b.Loop() {
		var before []float64
		for _, r := range relays {
			before = append(before, counter(b, r, "io", "write_bytes"))
		}
		time.Sleep(*idleFor)
		for i, r := range relays {
			resident = max(resident, counter(b, r, "status", "VmRSS"))
			written = max(written, counter(b, r, "io", "write_bytes")-before[i])
		}
	}
	b.ReportMetric(resident/1024, "resident-MiB")
	b.ReportMetric(written, "written-bytes")
}

// BenchmarkUnknownDIDs asks one of five relays for 100,000 DIDs that nobody
// has, from 64 clients, while another client reads a hosted page.
func BenchmarkUnknownDIDs(b *testing.B) {
	relays, ids := fiveNodes(b)
	gateway := relays[0]
	var times []time.Duration
	var busy atomic.Int64
	for b.Loop() {
		var left atomic.Int64
		var clients sync.WaitGroup
		left.Store(100_000)
		for range 64 {
			clients.Go(func() {
				for left.Add(-1) >= 0 {
					switch r, err := testkit.TryHTTP(http.MethodGet, gateway.URL+"/"+did.NewKey().DID().ZKey()+"/", nil); r.Status {
					case http.StatusNotFound:
					case http.StatusTooManyRequests:
						busy.Add(1)
					default:
						b.Errorf("status %d, %v", r.Status, err)
						return
					}
				}
			})
		}
		for ; left.Load() > 0 && !b.Failed(); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			page(b, gateway, ids[0]).Want(b, http.StatusOK)
			times = append(times, time.Since(began))
		}
		clients.Wait()
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "hosted-p99-ms")
	b.ReportMetric(counter(b, gateway, "status", "VmHWM")/1024, "peak-MiB")
	b.ReportMetric(float64(busy.Load()), "refused")
}
