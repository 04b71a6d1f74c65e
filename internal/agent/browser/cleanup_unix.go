//go:build unix

package browser

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// A cleaner removes Chromium's profile if this process is killed before it can.
// It is a shell that waits until both this process and Chromium have closed a
// pipe. Chromium exits by itself when its DevTools connection to us closes.
type cleaner struct {
	shell, chromium *exec.Cmd
	pipe            *os.File
}

func startCleaner(profile string) (*cleaner, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// The pause lets Chromium's helpers finish writing.
	shell := exec.Command("/bin/sh", "-c", `read -r _; sleep 1; rm -rf -- "$1"`, "relayd-cleaner", profile)
	shell.Stdin, shell.Env = r, []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := shell.Start(); err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("starting the shell that cleans up after Chromium: %w", err)
	}
	return &cleaner{shell: shell, pipe: w}, nil
}

// watch prepares Chromium's command. It gets a process group of its own, so that
// Ctrl-C does not end it halfway, and one signal reaches all its helper processes.
func (c *cleaner) watch(chromium *exec.Cmd) {
	c.chromium = chromium
	chromium.ExtraFiles = append(chromium.ExtraFiles, c.pipe)
	chromium.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
}

// stop ends what is left of Chromium, and then the cleaner.
func (c *cleaner) stop() {
	// Each of these may have ended already.
	if c.chromium != nil && c.chromium.Process != nil {
		_ = syscall.Kill(-c.chromium.Process.Pid, syscall.SIGKILL)
	}
	_ = c.shell.Process.Kill()
	_ = c.shell.Wait()
	_ = c.pipe.Close()
}
