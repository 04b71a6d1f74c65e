package doctor

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize"

	"relayd/internal/relay/appliance/health"
	"relayd/internal/relay/store"
)

// keptByRestores names the old data that restores have moved aside. It is no
// fault, but it takes room, and only the operator can say that it is not needed.
func keptByRestores(dir string) (checks []health.Check) {
	for _, folder := range store.KeptByRestores(dir) {
		checks = append(checks, well("leftovers",
			fmt.Sprintf("%s holds %s from before a restore; delete it when you no longer need it", folder, humanize.IBytes(sizeOf(folder)))))
	}
	return checks
}

func sizeOf(folder string) (size uint64) {
	// What cannot be read is passed over, so the walk has no error.
	_ = fs.WalkDir(os.DirFS(folder), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += uint64(info.Size())
			}
		}
		return nil
	})
	return size
}
