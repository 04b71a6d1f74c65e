package visit_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"relayd/internal/testkit"
)

// BenchmarkToolCall times call_site_tool through `relayd mcp`, on the starter
// site. Each call includes asking the relay whether the site has changed.
func BenchmarkToolCall(b *testing.B) {
	needChromium(b)
	relay := testkit.StartRelay(b)
	publish := func(b *testing.B) string {
		owner, dir := newUser(b, relay), filepath.Join(b.TempDir(), "site")
		owner.Run(b, "site", "new", dir)
		owner.Run(b, "publish", dir)
		return owner.DID
	}
	s := startMCP(b, newUser(b, relay).CLI)
	open := publish(b)
	began := time.Now()
	s.run(b, open, "about", nil)
	b.Log("the call that started Chromium took", time.Since(began))

	measure := func(tool string, site func(*testing.B) string) func(*testing.B) {
		return func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				for range 30 {
					site := site(b)
					began := time.Now()
					s.run(b, site, tool, nil)
					took = append(took, time.Since(began))
				}
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op") // It would include publishing.
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "slowest-ms")
		}
	}
	same := func(*testing.B) string { return open }
	b.Run("open-page", measure("about", same))
	b.Run("open-page-handoff", measure("contact_on_muretai", same))
	b.Run("new-site", measure("about", publish))
}
