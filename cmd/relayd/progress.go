package main

import (
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	terminal "golang.org/x/term"

	"relayd/internal/agent/client"
)

// showProgress draws a bar on a terminal. In a log, it adds a line now and then,
// which starts with verb.
func showProgress(term *console, verb string) client.Progress {
	if file, ok := term.Err.(*os.File); ok && terminal.IsTerminal(int(file.Fd())) {
		var bar *progressbar.ProgressBar
		return func(done, total int64) {
			if bar == nil || bar.IsFinished() || bar.GetMax64() != total {
				bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(file), progressbar.OptionShowBytes(true),
					progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
			}
			_ = bar.Set64(done) // The transfer matters more than its bar.
		}
	}
	last := time.Now()
	return func(done, total int64) {
		if time.Since(last) > 5*time.Second {
			last = time.Now()
			term.note("%s %d%% of %s.", verb, 100*done/total, humanize.IBytes(uint64(total)))
		}
	}
}
