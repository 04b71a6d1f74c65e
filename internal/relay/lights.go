package relay

import (
	"context"
	"sync/atomic"
	"time"

	"relayd/board"
	"relayd/internal/relay/appliance/health"
)

var statusPatterns = map[health.State]board.Pattern{
	health.Starting:  board.FastBlink,
	health.Healthy:   board.Steady,
	health.NoPeers:   board.SlowBlink,
	health.Attention: board.TwoFlashes,
	health.Failed:    board.ThreeFlashes,
}

// failureShown is how long a relay that cannot run says so on its LEDs. systemd
// starts it again, so its owner sees that over and over.
const failureShown = 6 * time.Second

// lights show the relay's health on the board's LEDs.
type lights struct {
	present bool
	failed  atomic.Bool
	cancel  context.CancelFunc
	done    chan struct{}
}

func (r *Relay) board() board.Board { return board.Board{Sys: r.config.Board.Sysfs} }

// startLights comes first at the start, since opening the store can take a while.
func (r *Relay) startLights() *lights {
	c := r.config.Board
	panel := r.board().OpenPanel(board.Wiring{Status: c.StatusLED, Mesh: c.MeshLED, Activity: c.ActivityLED, Onboard: c.OnboardLED}, r.log)
	ctx, cancel := context.WithCancel(context.Background())
	l := &lights{present: !panel.Empty(), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(l.done)
		panel.Run(ctx, func() board.Display {
			if l.failed.Load() {
				return display(health.Report{State: health.Failed}, 0)
			}
			return display(r.monitor.Report(), r.requests.Load())
		})
	}()
	return l
}

func display(report health.Report, requests uint64) board.Display {
	d := board.Display{Status: statusPatterns[report.State], Mesh: board.Dark, Traffic: requests}
	if mesh, on := report.Mesh(); on && mesh.Level == health.OK {
		d.Mesh = board.Steady
	} else if on {
		d.Mesh = board.SlowBlink
	}
	return d
}

// stop returns once the LEDs are released.
func (l *lights) stop(failed bool) {
	if failed && l.present {
		l.failed.Store(true)
		time.Sleep(failureShown)
	}
	l.cancel()
	<-l.done
}
