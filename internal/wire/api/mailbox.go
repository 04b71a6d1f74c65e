package api

import "relayd/internal/wire/did"

// FullFor says whom a full mailbox turns away.
type FullFor string

const (
	// FullForStrangers means that known senders still get through.
	FullForStrangers FullFor = "strangers"
	// FullForEveryone means that the whole mailbox is at its limit.
	FullForEveryone FullFor = "everyone"
)

// SendersStored answers POST /senders.
type SendersStored struct {
	DID did.DID `json:"did"`
	TS  float64 `json:"ts"`
}
