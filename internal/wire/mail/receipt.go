package mail

import (
	"fmt"
	"slices"

	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
)

const (
	receiptTyp      = "receipt"
	maxReceiptBytes = 4 << 10
)

// A Fate is what a recipient did with a message.
type Fate string

// The fates. All but Held are final.
const (
	Delivered Fate = "delivered"
	Held      Fate = "held"
	Connected Fate = "connected"
	Rejected  Fate = "rejected"
)

// A Receipt is a recipient's signed word on one message.
type Receipt struct {
	// DID is the recipient, who signs, and To is the message's sender.
	DID       did.DID `json:"did"`
	To        did.DID `json:"to"`
	MessageID string  `json:"messageId"`
	// Digest is [Message.Digest].
	Digest string `json:"digest"`
	Status Fate   `json:"status"`
	TS     int64  `json:"ts"`
}

// SignReceipt returns r as a document signed by key.
func SignReceipt(key did.Key, r Receipt) ([]byte, error) {
	r.DID = key.DID()
	return signed.Sign(key, struct {
		signed.Header
		Receipt
	}{signed.Header{V: 1, Typ: receiptTyp}, r})
}

// VerifiedReceipt is a receipt that [VerifyReceipt] has checked.
type VerifiedReceipt struct {
	receipt   Receipt
	canonical []byte
}

// VerifyReceipt checks that raw is the word of sent's recipient on that very message.
func VerifyReceipt(raw []byte, sent Message) (*VerifiedReceipt, error) {
	if len(raw) > maxReceiptBytes {
		return nil, fmt.Errorf("%w: a receipt is at most %d bytes", signed.ErrInvalid, maxReceiptBytes)
	}
	doc, err := signed.Parse(raw, receiptTyp, 1)
	if err != nil {
		return nil, err
	}
	var r Receipt
	if err := doc.Decode(&r); err != nil {
		return nil, err
	}
	if err := doc.Verify(r.DID); err != nil {
		return nil, err
	}
	if r.DID != sent.Metadata.To || r.To != sent.Metadata.From || r.MessageID != sent.MessageID || r.Digest != sent.Digest() {
		return nil, fmt.Errorf("%w: the receipt is for another message", signed.ErrInvalid)
	}
	if !slices.Contains([]Fate{Delivered, Held, Connected, Rejected}, r.Status) {
		return nil, fmt.Errorf("%w: the receipt's status %.40q is unknown", signed.ErrInvalid, r.Status)
	}
	return &VerifiedReceipt{receipt: r, canonical: doc.Canonical}, nil
}

// Receipt is what the document says.
func (v *VerifiedReceipt) Receipt() Receipt { return v.receipt }

// Bytes is the canonical document.
func (v *VerifiedReceipt) Bytes() []byte { return v.canonical }
