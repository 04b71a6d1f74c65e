package store

import (
	"bytes"
	"errors"
	"slices"

	"relayd/internal/wire/did"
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
	// sampledMailboxes bounds the mailboxes looked at to make room for a guest's item.
	sampledMailboxes = 64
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
// one that waits, or one from a blocked sender. The caller deletes displaced.
func (t *txn) admitMail(item mail.Item, size int64, limits MailLimits) (displaced []mailEntry, err error) {
	key := mailKey(item.To, item.From, item.ID)
	class, guest := classOf(t.Tx, key[:2*keySize]), isGuest(t.Tx, item.To)
	if class == blockedSender || t.Bucket(mailboxesBucket).Get(key) != nil {
		return nil, errUnchanged
	}
	if guest && !slices.Contains(readGuest(t.Tx, item.To).WroteTo, item.From) {
		return nil, refusal{ErrNotCorrespondent}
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
		return nil, refusal{ErrItemTooLarge}
	case sender.over(limits.SenderMessages, limits.SenderBytes):
		return nil, refusal{ErrSenderShare}
	case all.over(limits.Messages, limits.Bytes):
		return nil, refusal{ErrMailboxFull}
	case stranger && strangers.over(max(limits.Messages/2, 1), limits.Bytes/2):
		return nil, refusal{ErrStrangersShare}
	case guest:
		return t.displacedGuestMail(item.To, size, all.bytes)
	}
	return nil, nil
}

// displacedGuestMail returns what must be deleted for an item to fit the room for
// guests' mail. A fuller mailbox of another guest gives up its newest items, or
// else a few guests who never read could stop the answers to all the others. The
// senders of those items send them again for want of a receipt.
func (t *txn) displacedGuestMail(to did.DID, size, mailboxBytes int64) (displaced []mailEntry, err error) {
	excess := readGuestTotals(t.Tx).MailBytes + size + entryOverhead - t.store.halfGuestShare()
	if excess <= 0 {
		return nil, nil
	}
	for _, e := range slices.Backward(t.fullerGuestMailbox(to, mailboxBytes)) {
		if displaced, excess = append(displaced, e), excess-e.size-entryOverhead; excess <= 0 {
			return displaced, nil
		}
	}
	return nil, refusal{ErrNoRoomForGuests}
}

// fullerGuestMailbox returns the fullest guest's mailbox of those that follow
// to's in the index, or nil unless that holds more than size bytes.
func (t *txn) fullerGuestMailbox(to did.DID, size int64) (fullest []mailEntry) {
	c := t.Bucket(mailboxesBucket).Cursor()
	pastMailbox := bytes.Repeat([]byte{0xff}, keySize+1) // No sender's key and ID sort after this.
	for id, looked := to, 0; looked < sampledMailboxes; looked++ {
		key, _ := c.Seek(append(didKey(id), pastMailbox...))
		if key == nil {
			key, _ = c.First()
		}
		if key == nil {
			break
		}
		if id = didAt(key[:min(len(key), keySize)]); id == to || !isGuest(t.Tx, id) {
			continue
		}
		entries, held := mailboxOf(t.Tx, id), int64(0)
		for _, e := range entries {
			held += e.size
		}
		if held > size {
			fullest, size = entries, held
		}
	}
	return fullest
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
