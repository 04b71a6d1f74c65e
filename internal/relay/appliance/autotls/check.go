package autotls

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"relayd/internal/relay/appliance/health"
)

// Has reports whether there is a certificate to serve for name.
func (m *Manager) Has(name string) bool {
	_, ok := m.certificate(name)
	return ok
}

// Check is the certificates' [health.Probe].
func (m *Manager) Check() health.Check {
	check := health.Check{Name: "certificate", Level: health.OK}
	var details []string
	add := func(subject, detail, remedy string) {
		details = append(details, subject+": "+detail)
		if remedy != "" && check.Level == health.OK {
			check.Level, check.Remedy = health.Warning, remedy
		}
	}
	for _, name := range m.Names() {
		detail, remedy := m.judge(name)
		add(name, detail, remedy)
	}
	if m.opts.OnDemand != nil {
		detail, remedy := m.judgeOnDemand()
		add("sites", detail, remedy)
	}
	if len(details) == 0 {
		return health.Check{}
	}
	check.Detail = strings.Join(details, "; ")
	return check
}

// judge describes the state of name's certificate. remedy is empty when all is well.
func (m *Manager) judge(name string) (detail, remedy string) {
	m.mu.Lock()
	failure := m.failures[name]
	m.mu.Unlock()
	cert, held := m.certificate(name)
	switch {
	case held && failure != nil:
		return fmt.Sprintf("valid until %s, and not renewed: %v", cert.Leaf.NotAfter.Format(time.DateOnly), failure), m.remedy(name, failure)
	case held && cert.Expired():
		return "expired on " + cert.Leaf.NotAfter.Format(time.DateOnly), "Wait a minute for its renewal, and check the clock."
	case held:
		return "valid until " + cert.Leaf.NotAfter.Format(time.DateOnly), ""
	case failure != nil:
		return failure.Error(), m.remedy(name, failure)
	case !m.opts.ClockTrusted():
		return "waiting for the clock", "It is ordered as soon as the clock is set."
	default:
		return "being ordered", "Wait a minute."
	}
}

func (m *Manager) remedy(name string, failure error) string {
	if errors.Is(failure, errStorage) {
		return fmt.Sprintf("Make %s writable by relayd's user, and check that the disk is not full.", m.opts.Dir)
	}
	if _, unreachable := errors.AsType[*url.Error](failure); unreachable {
		return fmt.Sprintf("Check that this machine can reach %s.", m.opts.CA)
	}
	if IsLocal(name) {
		return fmt.Sprintf("No public CA certifies %s. Take it out of the settings, or name a private CA in tls.ca.", name)
	}
	// Only a problem with an authorization comes from the CA's trying to reach us.
	problem, refused := errors.AsType[acme.Problem](failure)
	_, validating := problem.Resource.(acme.Authorization)
	switch {
	case problem.Type == acme.ProblemTypeRateLimited:
		return "The CA's rate limit is reached. Wait until the time that it names; the relay tries again by itself."
	case problem.Type == acme.ProblemTypeInvalidContact || problem.Type == acme.ProblemTypeUnsupportedContact:
		return "Correct tls.email in the settings, or take it out, and restart the relay."
	case problem.Type == acme.ProblemTypeCAA:
		return fmt.Sprintf("A CAA record forbids this CA to certify %s. Change that record at your DNS provider.", name)
	case !refused:
		return "The CA has not said that it failed to reach this relay. Restart the relay to try again at once, and report the reason if it comes back."
	case !validating:
		return "The CA refused the order before it tried to reach this relay, so your network is not the cause. Act on the reason that it gives."
	}
	return fmt.Sprintf("Check that %s leads to your public address and that the router forwards port 443 here; `relayd doctor` helps. Restart the relay to try again at once.", name)
}
