package board

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
	"periph.io/x/conn/v3/driver/driverreg"
)

// findPins registers the lines of every GPIO chip.
var findPins = sync.OnceValue(func() error {
	return keepingStdin(func() error {
		_, err := driverreg.Init()
		return err
	})
})

// keepingStdin reopens descriptor 0 after do. periph 3.8.5 closes it when one chip
// has two names, as on a Pi 5, and the next file to be opened would take its place.
func keepingStdin(do func() error) error {
	stdin, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return err
	}
	return errors.Join(do(), unix.Dup3(stdin, 0, 0), unix.Close(stdin))
}
