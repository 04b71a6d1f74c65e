//go:build unix

package doctor

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"relayd/internal/relay/appliance/health"
)

// ownership finds what a `sudo relayd serve` or a `sudo cp` leaves behind: a
// file that the service's own user cannot write.
func ownership(dir string) (check health.Check) {
	folder, err := os.Stat(dir)
	if err != nil {
		return check
	}
	owner := func(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }
	// What cannot be read is passed over, so the walk has no error.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "lost+found" {
			return nil
		}
		if info, err := entry.Info(); err == nil && owner(info) != owner(folder) && owner(folder) != 0 {
			check = warning("files", filepath.Join(dir, name)+" belongs to another user than its folder",
				"Run `sudo chown -R --reference="+dir+" "+dir+"`.")
			return fs.SkipAll
		}
		return nil
	})
	return check
}
