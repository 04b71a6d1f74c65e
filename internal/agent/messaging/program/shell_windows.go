package program

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand passes the line as it is, since cmd.exe has its own rules of quoting.
func shellCommand(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /S /C "` + command + `"`}
	return cmd
}
