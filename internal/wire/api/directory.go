package api

import (
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/wire/did"
)

// The directory has two paths. On a host name that a relay shares with a site,
// the first is the site's, and only the reserved one answers.
const (
	DirectoryPath         = "/directory"
	ReservedDirectoryPath = "/_relayd/directory"
)

// The bounds of GET /directory.
const (
	// MaxQueryBytes bounds "q" and every "tag" together.
	MaxQueryBytes = 512
	// An answer has at most MaxDirectoryEntries, whose cards take at most MaxDirectoryBytes.
	MaxDirectoryEntries = 50
	MaxDirectoryBytes   = 256 << 10
)

// Directory answers GET /directory, in the order of the cards' names.
type Directory struct {
	Agents []DirectoryEntry `json:"agents"`
	// Next, if set, is the "after" that asks for the following entries.
	Next string `json:"next,omitzero"`
}

// A DirectoryEntry is one listed card.
type DirectoryEntry struct {
	DID did.DID `json:"did"`
	// Name is the one under which /@NAME finds the DID on that relay. Nobody has signed it.
	Name string `json:"name,omitzero"`
	// Card is the envelope. The reader verifies it.
	Card jsontext.Value `json:"card"`
}
