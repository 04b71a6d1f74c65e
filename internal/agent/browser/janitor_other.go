//go:build !unix

package browser

import "os/exec"

// There is no janitor here. If this process is killed, Chromium leaves when its
// DevTools pipe closes, and its profile stays in the temporary folder.
type janitor struct{}

func startJanitor(string) (*janitor, error) { return &janitor{}, nil }

func (*janitor) watch(*exec.Cmd) {}

func (*janitor) dismiss() {}
