//go:build unix

package browser

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// A janitor removes Chromium's profile if this process is killed before it can.
// It is a shell that waits on a pipe which we and Chromium hold open; Chromium
// leaves by itself when its DevTools pipe to us closes.
type janitor struct {
	shell, chromium *exec.Cmd
	lifeline        *os.File
}

func startJanitor(profile string) (*janitor, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// The pause lets Chromium's helpers finish writing.
	shell := exec.Command("/bin/sh", "-c", `read -r _; sleep 1; rm -rf -- "$1"`, "relayd-janitor", profile)
	shell.Stdin, shell.Env = r, []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := shell.Start(); err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("starting the shell that cleans up after Chromium: %w", err)
	}
	return &janitor{shell: shell, lifeline: w}, nil
}

// watch prepares Chromium's command. Its own process group keeps Ctrl-C from
// ending it halfway, and names all its helpers at once.
func (j *janitor) watch(chromium *exec.Cmd) {
	j.chromium = chromium
	chromium.ExtraFiles = append(chromium.ExtraFiles, j.lifeline)
	chromium.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
}

// dismiss ends what is left of Chromium, and then the janitor.
func (j *janitor) dismiss() {
	// Each of these may have ended already.
	if j.chromium != nil && j.chromium.Process != nil {
		_ = syscall.Kill(-j.chromium.Process.Pid, syscall.SIGKILL)
	}
	_ = j.shell.Process.Kill()
	_ = j.shell.Wait()
	_ = j.lifeline.Close()
}
