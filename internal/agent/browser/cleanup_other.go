//go:build !unix

package browser

import "os/exec"

// There is no cleaner here. If this process is killed, Chromium exits when its
// DevTools pipe closes, and its profile stays in the temporary folder.
type cleaner struct{}

func startCleaner(string) (*cleaner, error) { return &cleaner{}, nil }

func (*cleaner) watch(*exec.Cmd) {}

func (*cleaner) stop() {}
