// Package messaging is an identity's signed mail. It joins the packages below it,
// each of which owns its records. Start at [New].
//
// # The life of a message
//
//  1. [Service.Send] has package compose find the recipient's card, sign the message
//     and store it in the outbox. From then on it cannot be lost.
//  2. The outbox's sender takes it to the recipient's door if there is one, and
//     otherwise seals it and leaves it in the recipient's mailbox on a relay. If
//     the recipient may not know us, a redeem of its grant goes first.
//  3. On the other side, package receiver or the door passes it to the inbox. The
//     consent rules there deliver it, hold it for the owner, or refuse it.
//  4. One transaction stores the message, the fact that it was seen, and its signed
//     receipt. Only then is the relay told to drop it.
//  5. The receipt goes back the same way, and the outbox records it. Until a final
//     receipt comes, the message is sent again at growing intervals. A repeat gets
//     its receipt again, and is never delivered twice.
//  6. A held message gets a second receipt when the owner decides: see package
//     decisions.
//
// A message is sent only after every earlier one to that recipient has been taken,
// which keeps them in order. Several processes may work on one identity at once,
// and any of them may be killed at any step.
//
// A command runs these steps once, with [Service.Sync] or [Service.SyncAndSend].
// [Service.Run] keeps running them.
package messaging

import (
	"relayd/internal/agent/account"
	"relayd/internal/agent/messaging/changes"
	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/contacts"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/agent/messaging/decisions"
	"relayd/internal/agent/messaging/devices"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/agent/messaging/receiver"
)

// A Service is one account's mail. It is safe for concurrent use.
type Service struct {
	Account       *account.Account
	Contacts      *contacts.Book
	Inbox         *inbox.Inbox
	Outbox        *outbox.Outbox
	Sender        *outbox.Sender
	Decisions     *decisions.Decider
	Conversations *conversation.Reader
	Devices       *devices.Devices

	composer *compose.Composer
	receiver *receiver.Receiver
	changes  *changes.Feed
}

// New returns the mail of an account.
func New(a *account.Account) *Service {
	s := &Service{Account: a, Contacts: contacts.New(a, outbox.Resend), Outbox: outbox.New(a), changes: &changes.Feed{}}
	s.Inbox = inbox.New(a, s.Contacts)
	s.Sender = outbox.NewSender(s.Outbox, s.Contacts, s.changes, s.Inbox.ReceiveReply)
	s.Decisions = decisions.New(a, s.Contacts, s.Inbox, s.Outbox, s.changes)
	s.Conversations = conversation.NewReader(a, s.Contacts)
	s.composer = compose.New(a, s.Contacts, s.Outbox, s.Decisions)
	s.Devices = devices.New(a, s.Contacts, s.Decisions, s.composer)
	s.receiver = &receiver.Receiver{Account: a, Inbox: s.Inbox, Outbox: s.Outbox, Sender: s.Sender, Devices: s.Devices, Changes: s.changes}
	return s
}
