package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilClearedUp is for commands that have files and processes to remove. Until
// stop is called, a closed terminal or a repeated signal ends the context and not
// the process, and a closed pipe is only a failed write.
func untilClearedUp(ctx context.Context) (_ context.Context, stop context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// unlessStopped drops the error of work that the user has stopped.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
