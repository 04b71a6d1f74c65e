package autotls

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
)

func onDemandFixture(t *testing.T, lifetime time.Duration, budget int) *fixture {
	r := newFixture(t, "", lifetime)
	r.options.Names, r.options.WeeklyBudget = nil, budget
	r.options.OnDemand = func(name string) bool { return strings.HasPrefix(name, "site") }
	return r
}

// reaches makes a verified request on a new connection.
func (r *fixture) reaches(name string) bool {
	resp, err := r.ca.Client(r.options.HTTPS.String()).Get("https://" + name)
	return err == nil && resp.Body.Close() == nil
}

func (r *fixture) waitToReach(t *testing.T, name string) {
	t.Helper()
	testkit.Eventually(t, name+" is served", func() bool { return r.reaches(name) })
}

func TestTheWeeklyBudgetOutlastsARestart(t *testing.T) {
	r := onDemandFixture(t, time.Hour, 2)
	r.start(t)
	var visitors sync.WaitGroup
	for range 5 {
		visitors.Go(func() { r.reaches("site1.test") })
	}
	visitors.Wait()
	r.waitToReach(t, "site1.test")
	r.waitToReach(t, "site2.test")
	r.stop()
	r.start(t)
	if !r.reaches("site1.test") || r.reaches("site3.test") || r.CanServe("site3.test") || r.reaches("other.test") {
		t.Error("the stored certificates are not the ones served")
	}
	r.wantOrders(t, 2)
	if check := r.Check(); !strings.Contains(check.Detail, "2 of 2") || !strings.Contains(check.Remedy, "under their paths") {
		t.Errorf("%+v", check)
	}

	r.stop()
	old := time.Now().Add(-week - time.Hour).Format(time.RFC3339)
	testkit.Must(t, os.WriteFile(filepath.Join(r.options.Dir, ordersFile), fmt.Appendf(nil, "[%q,%q]", old, old), 0o600))
	r.start(t)
	r.waitToReach(t, "site3.test")
}

func TestFailedOrdersWaitAndSpendNoBudget(t *testing.T) {
	r := onDemandFixture(t, time.Hour, 1)
	r.start(t)
	for i := range maxFailures + 3 {
		for try := range 2 {
			before := r.ca.Orders.Load()
			if done := r.Demand(t.Context(), fmt.Sprintf("site%d.%s", i, acmetest.Unknown)); done != nil {
				<-done
			}
			// One try may place an order for each kind of challenge, so they are not counted.
			if ordered := r.ca.Orders.Load() > before; ordered != (try == 0 && i < maxFailures) {
				t.Errorf("try %d for name %d placed an order: %t", try+1, i+1, ordered)
			}
		}
	}
	if check := r.Check(); !strings.Contains(check.Detail, "0 of 1") || !strings.Contains(check.Detail, "site0") || check.Remedy == "" {
		t.Errorf("%+v", check)
	}
}

func TestACertificateOnDemandIsRenewedWhileWanted(t *testing.T) {
	r := onDemandFixture(t, 24*time.Second, 1)
	var dropped atomic.Bool
	r.options.OnDemand = func(string) bool { return !dropped.Load() }
	r.start(t)
	r.waitToReach(t, "site.test")
	first, _ := r.certificate("site.test")
	testkit.Eventually(t, "it is renewed, with the budget spent", func() bool {
		cert, ok := r.certificate("site.test")
		return ok && !cert.Leaf.Equal(first.Leaf)
	})
	dropped.Store(true)
	testkit.Eventually(t, "it is unloaded", func() bool { return !r.Has("site.test") })
}

func TestNamesChangeWithoutARestart(t *testing.T) {
	r := newFixture(t, "first.test", time.Hour)
	r.start(t)
	r.waitToReach(t, "first.test")
	r.SetNames(t.Context(), []string{"second.test"})
	r.waitToReach(t, "second.test")
	if r.reaches("first.test") {
		t.Error("a removed name is still served")
	}
	r.SetNames(t.Context(), []string{"first.test", "second.test"})
	r.waitToReach(t, "first.test")
	r.wantOrders(t, 2)
}
