package health

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// NotifySystemd says that the relay is ready, and notifies the watchdog until ctx
// ends. It stops doing so only in the state [Failed], since a restart would mend
// neither a full disk nor a lost peer. Outside systemd it returns at once.
func (m *Monitor) NotifySystemd(ctx context.Context, log *slog.Logger) {
	notify := func(message string) bool {
		sent, err := daemon.SdNotify(false, message)
		if err != nil {
			log.Warn("could not notify systemd", "cause", err)
		}
		return sent || err != nil
	}
	status := func(state State) string { return "\nSTATUS=" + state.Words() }
	if !notify(daemon.SdNotifyReady + status(m.Report().State)) {
		return
	}
	defer notify(daemon.SdNotifyStopping)
	deadline, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("systemd's watchdog setting cannot be read", "cause", err)
	}
	// With no watchdog the period is zero, and so there are no ticks.
	for ticks := time.Tick(deadline / 4); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if state := m.Report().State; state == Failed {
			notify(status(state))
		} else {
			notify(daemon.SdNotifyWatchdog + status(state))
		}
	}
}

// ExtendStart asks systemd for five more minutes in which to start.
func ExtendStart() {
	_, _ = daemon.SdNotify(false, "EXTEND_TIMEOUT_USEC=300000000") // Without it, systemd starts the relay again.
}
