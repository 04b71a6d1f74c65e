package store

import (
	"bytes"
	"errors"
	"slices"

	"relayd/internal/wire/mail"
)

// The reasons for which a mailbox refuses an item.
var (
	ErrMailboxFull  = errors.New("the mailbox is full")
	ErrItemTooLarge = errors.New("the message is larger than a mailbox here takes from one sender")
	ErrSenderShare  = errors.New("the mailbox holds as much from this sender as it takes")
	// ErrStrangersShare leaves the mailbox open to the senders that its lists name as known.
	ErrStrangersShare = errors.New("the mailbox holds as much from unknown senders as it takes")
	// ErrNotCorrespondent means that the mailbox is a guest's, who has not lately written to the sender.
	ErrNotCorrespondent = errors.New("a guest gets mail only from those whom it has written to")
)

// MailLimits bound one mailbox, in all and from one sender.
type MailLimits struct {
	Messages, SenderMessages int
	Bytes, SenderBytes       int64
}

const (
	// strangerMessages bounds the items from each unknown sender, once a mailbox has sender lists.
	strangerMessages = 20
	// These bound a guest's mailbox.
	guestMessages, guestMailBytes = 200, 4 << 20
	// Once guests' mail takes half of its room, each guest's mailbox is bounded
	// by crowdedGuestMailBytes. A few full ones then cannot stop the short
	// replies to all the others.
	crowdedGuestMailBytes = 64 << 10
)

// A mailUsage is a number of items and their size.
type mailUsage struct {
	messages int
	bytes    int64
}

func (u *mailUsage) add(size int64) { u.messages, u.bytes = u.messages+1, u.bytes+size }

func (u mailUsage) over(messages int, size int64) bool {
	return u.messages > messages || u.bytes > size
}

// admitMail applies a mailbox's rules to an item of size bytes. It returns
// errUnchanged for an item that its sender should take for stored: a repeat of
// one that waits, or one from a blocked sender.
func (t *txn) admitMail(item mail.Item, size int64, limits MailLimits) error {
	key := mailKey(item.To, item.From, item.ID)
	class, guest := classOf(t.Tx, key[:2*keySize]), isGuest(t.Tx, item.To)
	if class == blockedSender || t.Bucket(mailboxesBucket).Get(key) != nil {
		return errUnchanged
	}
	if guest && !slices.Contains(readGuest(t.Tx, item.To).WroteTo, item.From) {
		return refusal{ErrNotCorrespondent}
	}
	stranger := class == unknownSender && hasSenderLists(t.Tx, item.To)
	if stranger {
		limits.SenderMessages, limits.SenderBytes = min(limits.SenderMessages, strangerMessages), min(limits.SenderBytes, limits.Bytes/2)
	}
	if guest {
		limits.Messages, limits.Bytes = min(limits.Messages, guestMessages), min(limits.Bytes, guestMailBytes)
	}
	all, sender, strangers := t.usageWith(key, size, stranger)
	switch {
	case size > min(limits.Bytes, limits.SenderBytes):
		return refusal{ErrItemTooLarge}
	case sender.over(limits.SenderMessages, limits.SenderBytes):
		return refusal{ErrSenderShare}
	case all.over(limits.Messages, limits.Bytes):
		return refusal{ErrMailboxFull}
	case stranger && strangers.over(max(limits.Messages/2, 1), limits.Bytes/2):
		return refusal{ErrStrangersShare}
	case guest:
		used, room := readGuestTotals(t.Tx).MailBytes, t.store.halfGuestShare()
		if used+size+entryOverhead > room || (used > room/2 && all.bytes > crowdedGuestMailBytes) {
			return refusal{ErrNoRoomForGuests}
		}
	}
	return nil
}

// usageWith counts a mailbox as it would be with one more item: in all, from
// that item's sender and, if asked, from unknown senders. It counts afresh each
// time. The mailbox's limit bounds that work, and no counter can fall out of step.
func (t *txn) usageWith(key []byte, size int64, countStrangers bool) (all, sender, strangers mailUsage) {
	all.add(size)
	sender, strangers = all, all
	c := t.Bucket(mailboxesBucket).Cursor()
	for k, value := c.Seek(key[:keySize]); bytes.HasPrefix(k, key[:keySize]); k, value = c.Next() {
		e := parseMailEntry(k, value)
		all.add(e.size)
		if bytes.HasPrefix(k, key[:2*keySize]) {
			sender.add(e.size)
		}
		if countStrangers && classOf(t.Tx, k[:min(len(k), 2*keySize)]) != knownSender {
			strangers.add(e.size)
		}
	}
	return all, sender, strangers
}
