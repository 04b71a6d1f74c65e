package health

import (
	"fmt"
	"time"

	"relayd/board"
)

const (
	meshName = "mesh"
	// A Pi starts to throttle at hot. It must cool by some degrees to be well
	// again, so that hovering there does not fill the log.
	hot, cooled = 80.0, 75.0
	// dipMemory is how long a dip of the supply stays on show.
	dipMemory = 10 * time.Minute
)

// Mesh judges a mesh that is on.
func Mesh(peers int) Check {
	if peers == 0 {
		return Check{meshName, Warning, "no peers",
			"Check the network and that a peer is up. To join a mesh, run `relayd mesh join` with a member's invite."}
	}
	return Check{Name: meshName, Level: OK, Detail: fmt.Sprintf("peers: %d", peers)}
}

// Temperature probes the processor.
func Temperature(b board.Board) Probe {
	tooHot := false
	return func() Check {
		celsius, ok := b.Temperature()
		if !ok {
			return Check{}
		}
		c := Check{Name: "temperature", Level: OK, Detail: fmt.Sprintf("%.0f °C", celsius)}
		// Other machines' first sensor may be anything, with any limit.
		tooHot = (celsius >= hot || (tooHot && celsius > cooled)) && b.Model() != ""
		if tooHot {
			c.Level, c.Remedy = Warning, "Give the board air or a heat sink; it slows down when this hot."
		}
		return c
	}
}

// Power probes the supply.
func Power(b board.Board) Probe {
	var dipped time.Time
	return func() Check {
		low, ok := b.UnderVoltage()
		if !ok {
			return Check{}
		}
		if low {
			dipped = time.Now()
		}
		if time.Since(dipped) < dipMemory {
			return Check{"power", Warning, "under-voltage in the last ten minutes",
				"Use the official power supply and a short cable; dips corrupt SD cards."}
		}
		return Check{Name: "power", Level: OK, Detail: "steady"}
	}
}
