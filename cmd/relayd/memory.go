package main

import (
	"os"
	"runtime/debug"

	"relayd/internal/agent/author"
)

// limitMemory has the collector work harder as memory nears a limit, unless
// GOMEMLIMIT gives another. It returns a function that undoes this.
func limitMemory(limit int64) (undo func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	before := debug.SetMemoryLimit(limit)
	return func() { debug.SetMemoryLimit(before) }
}

// prepareSite is [author.Prepare] with a limit on memory. Rewriting a large
// file leaves copies of it as garbage, which would otherwise double the peak.
func prepareSite(source author.Source, to author.Destination) (*author.Draft, error) {
	const limit = 72 << 20
	defer limitMemory(limit)()
	return author.Prepare(source, to)
}
