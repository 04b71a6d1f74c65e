package main

import (
	"context"
	"errors"
	"os"

	"github.com/dustin/go-humanize"

	"relayd/internal/relay/admin"
	"relayd/internal/relay/appliance/backup"
	"relayd/internal/relay/config"
)

type adminBackupCommand struct {
	config.DataFlag
	jsonFlag
	File string `arg:"" help:"The file to write. It holds the relay's key, so keep it private."`
}

func (c *adminBackupCommand) Run(ctx context.Context, term *console) error {
	size, err := admin.SaveBackup(ctx, c.Data, c.File)
	if err != nil {
		return err
	}
	return c.report(term, struct {
		File  string `json:"file"`
		Bytes int64  `json:"bytes"`
	}{c.File, size}, func() { term.say("Wrote %s (%s).", c.File, humanize.IBytes(uint64(size))) })
}

type adminRestoreCommand struct {
	config.DataFlag
	jsonFlag
	File string `arg:"" help:"A file from 'admin backup'."`
}

func (c *adminRestoreCommand) Run(ctx context.Context, term *console) error {
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // Ctrl-C makes the next read fail.
	restored, err := backup.Restore(file, c.Data)
	if errors.Is(err, os.ErrClosed) {
		return errors.New("the restore was stopped, and nothing was changed")
	}
	if err != nil {
		return err
	}
	return c.report(term, restored, func() {
		term.say("Restored the relay %s in %s. Start it now.", restored.PeerID, c.Data)
		if restored.KeptIn != "" {
			term.say("What was there before is kept in %s.", restored.KeptIn)
		}
	})
}

type adminCheckCommand struct {
	config.DataFlag
	jsonFlag
}

func (c *adminCheckCommand) Run(ctx context.Context, term *console) error {
	report, err := admin.Do(ctx, c.Data, admin.Check, admin.Operations.Check, admin.None{})
	if err != nil {
		return err
	}
	err = c.report(term, report, func() {
		term.say("Checked the file. Sites: %d. Cards: %d. Faults: %d.", report.Sites, report.Cards, len(report.Faults))
		for _, fault := range report.Faults {
			term.say("  %s", fault)
		}
	})
	if len(report.Faults) > 0 {
		return errors.New("stored data is damaged; publishing again repairs a site or card, and `relayd admin restore` the rest")
	}
	return err
}

type adminCompactCommand struct {
	config.DataFlag
	jsonFlag
}

func (c *adminCompactCommand) Run(ctx context.Context, term *console) error {
	sizes, err := admin.Do(ctx, c.Data, admin.Compact, admin.Operations.Compact, admin.None{})
	if err != nil {
		return err
	}
	return c.report(term, sizes, func() {
		term.say("The database was %s and is now %s.", humanize.IBytes(uint64(sizes.Before)), humanize.IBytes(uint64(sizes.After)))
	})
}
