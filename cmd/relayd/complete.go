package main

import (
	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// completeCommand is what the shells' completion files call, with the line so
// far in COMP_LINE.
type completeCommand struct {
	Words []string `arg:"" optional:"" passthrough:"all" help:"What bash adds; unused."`
}

func (completeCommand) Run(command *kong.Context) error { //nolint:unparam // kong requires the result.
	kongplete.Complete(command.Kong)
	return nil
}
