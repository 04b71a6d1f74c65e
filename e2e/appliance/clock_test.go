//go:build linux

package appliance_test

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/relay"
	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/config"
	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

func TestUnsetClockHoldsBackExpiryAndOrders(t *testing.T) {
	t.Parallel()
	c := inProcess(t)
	c.Domain, c.TLS.Listen, c.Publish, c.Limits.KeepMail = domain, testkit.FreeAddr(t), "open", config.Duration(time.Second)
	ca := acmetest.Start(t, c.Listen, c.TLS.Listen, usualLife)
	c.TLS.CA, c.TLS.CARoots = ca.Directory, ca.RootsFile
	var set atomic.Bool
	r, err := relay.StartWithClock(c, slog.New(slog.DiscardHandler), &health.Clock{Now: func() time.Time {
		if set.Load() {
			return time.Now()
		}
		return time.Unix(0, 0)
	}})
	testkit.Must(t, err)
	serve(t, r)

	home := did.NewKey()
	postSite(t, r.URL(), home, "served all the same").Want(t, http.StatusOK)
	postCard(t, r.URL(), home, card.Card{})
	item, err := json.Marshal(mail.Item{To: home.DID(), ID: "1", Blob: "AAAA"}.Signed(did.NewKey()))
	testkit.Must(t, err)
	if sent := testkit.HTTP(t, http.MethodPost, r.URL()+"/send", item); sent.Status >= http.StatusMultipleChoices {
		t.Fatalf("sending: %+v", sent)
	}

	time.Sleep(4 * time.Second) // Four times what mail is kept for.
	wantIn(t, testkit.Get(t, r.URL()+"/"+home.DID().ZKey()+"/").Body, "served all the same")
	s := status(t, c.Data)
	if s.State != health.Attention || s.Store.Messages != 1 {
		t.Fatalf("in 1970: %+v", s)
	}
	wantIn(t, checkNamed(s.Report, "clock").Detail, "1970")
	wantIn(t, checkNamed(s.Report, "certificate").Detail, "waiting for the clock")
	wantOrders(t, ca, 0)

	set.Store(true)
	awaitCheck(t, c.Data, "certificate", "valid until")
	testkit.Eventually(t, "the overdue mail expires", func() bool { return status(t, c.Data).Store.Messages == 0 })
}

func TestBoardBelievesOnlyASynchronizedClock(t *testing.T) {
	t.Parallel()
	pi := fakePi(t, "ACT")
	bare, battery := testkit.StartRelay(t, "--sysfs", pi), testkit.StartRelay(t, "--sysfs", pi, "--trust-clock")
	if check := checkNamed(status(t, bare.Data).Report, "clock"); (check.Level == health.OK) != health.KernelSynchronized() {
		t.Errorf("the kernel says that it is synchronized: %t; the relay says %+v", health.KernelSynchronized(), check)
	}
	if check := checkNamed(status(t, battery.Data).Report, "clock"); check.Level != health.OK {
		t.Errorf("with a battery: %+v", check)
	}
}
