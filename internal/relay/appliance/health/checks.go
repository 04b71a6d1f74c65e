package health

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"relayd/board"
	"relayd/internal/relay/store"
)

const (
	meshName = "mesh"
	// A Pi starts to throttle at hot. The warning lasts until it is down to
	// cooled, so that a temperature near the limit does not fill the log.
	hot, cooled = 80.0, 75.0
	// lowSpace is room for a few large sites.
	lowSpace = 100 << 20
	// underVoltageShown is how long the warning lasts after the voltage was low.
	underVoltageShown = 10 * time.Minute
)

// Store judges the database by what its Health method returned.
func Store(h store.Health, err error) Check {
	const mend = "Run `relayd admin check`, and if need be `relayd admin restore` with a backup."
	used := fmt.Sprintf("%s of %s used", size(h.KeptBytes+h.CopyBytes+h.MailBytes+h.HistoryBytes), size(h.Quota))
	switch {
	case err != nil:
		return Check{"store", Failure, err.Error(), mend}
	case h.Damage != "":
		return Check{"store", Warning, h.Damage, mend}
	case h.InterruptedRestore != "":
		return Check{"store", Warning, "a restore was interrupted, so this is still the relay from before it",
			"Stop the relay and run `relayd admin restore` again. To keep this relay instead, delete " + h.InterruptedRestore + "."}
	case h.QuotaFull:
		return Check{"store", Warning, "full, so writes are refused: " + used,
			"Raise limits.store, or make room with `relayd admin sites` and `relayd admin remove`."}
	}
	return Check{Name: "store", Level: OK, Detail: used}
}

// Disk judges the file system of dir. full says that writes have found no room.
func Disk(dir string, full bool) Check {
	const makeRoom = "Delete something else (try `sudo apt clean` and `sudo journalctl --vacuum-size=20M`). The relay recovers by itself."
	space, known := spaceOf(dir)
	switch {
	case space.readOnly:
		return Check{"disk", Warning, "mounted read-only",
			"The kernel does that to a failing card. Look at `dmesg`, and back up to another disk now."}
	case full:
		return Check{"disk", Warning, "full, so writes are refused", makeRoom}
	case !known:
		return Check{}
	case space.free < min(lowSpace, space.total/20):
		return Check{"disk", Warning, "only " + size(space.free) + " free", makeRoom}
	}
	return Check{Name: "disk", Level: OK, Detail: size(space.free) + " free"}
}

type diskSpace struct {
	free, total int64
	readOnly    bool
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Mesh judges a mesh that is on.
func Mesh(peers int) Check {
	if peers == 0 {
		return Check{meshName, Warning, "no peers",
			"Check the network and that a peer is up. `relayd mesh invite` lets others join this relay, and `relayd mesh join` takes a new invite."}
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
		if !ok && b.Model() != "" {
			return Check{Name: "power", Level: OK, Detail: "not checked: this kernel has no sensor for the supply"}
		} else if !ok {
			return Check{}
		}
		if low {
			dipped = time.Now()
		}
		if time.Since(dipped) < underVoltageShown {
			return Check{"power", Warning, "under-voltage in the last ten minutes",
				"Use the official power supply and a short cable; dips corrupt SD cards."}
		}
		return Check{Name: "power", Level: OK, Detail: "steady"}
	}
}
