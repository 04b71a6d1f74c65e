package devices

import (
	"slices"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/wire/device"
	"relayd/internal/wire/mail"
)

// revision grows whenever there is something new for a device to show.
func revision(tx *home.Tx) uint64 { return inbox.Revision(tx) + outbox.Revision(tx) }

// Notices returns a notice for each device that has news and has not been told so,
// and records that it has been.
func (d *Devices) Notices() (notices []outbox.OnceAnswer, err error) {
	behind := func(tx *home.Tx) []record {
		return slices.DeleteFunc(linked.All(tx, ""), func(r record) bool { return r.Notified || r.Revision == revision(tx) })
	}
	// Most calls find nothing, and a read does not lock other processes out.
	if found, err := home.Read(d.account.Identity, behind); err != nil || len(found) == 0 {
		return nil, err
	}
	err = d.account.Update(func(tx *home.Tx) error {
		for _, dev := range behind(tx) {
			document, err := device.SignNotice(d.account.Key, dev.DID, d.account.Now())
			if err != nil {
				return err
			}
			dev.Notified = true
			linked.Put(tx, dev.DID.String(), dev)
			notices = append(notices, outbox.OnceAnswer{Answer: outbox.Answer{To: dev.DID, ID: mail.NewID(), Frame: document, Route: dev.Route, Box: mail.AESBox}})
		}
		return nil
	})
	return notices, err
}
