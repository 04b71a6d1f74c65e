package mailbox

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
)

// rememberedMailboxes bounds the mailboxes whose activity is remembered.
const rememberedMailboxes = 4096

// activity is what lately happened at each mailbox. It is kept in memory only,
// so that a refusal never costs a write.
type activity struct {
	mu     sync.Mutex
	recent *simplelru.LRU[did.DID, *mailboxActivity]
}

type mailboxActivity struct {
	// fetched is when the owner last polled or acknowledged.
	fetched time.Time
	// full is whom the mailbox has turned away since the owner was last told.
	full api.FullFor
}

func (a *activity) edit(id did.DID, edit func(*mailboxActivity)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.recent == nil {
		a.recent, _ = simplelru.NewLRU[did.DID, *mailboxActivity](rememberedMailboxes, nil) // The size is positive.
	}
	box, known := a.recent.Get(id)
	if !known {
		box = &mailboxActivity{}
		a.recent.Add(id, box)
	}
	edit(box)
}

func (a *activity) noteFetched(id did.DID) {
	a.edit(id, func(box *mailboxActivity) { box.fetched = time.Now() })
}

func (a *activity) draining(id did.DID) (draining bool) {
	a.edit(id, func(box *mailboxActivity) { draining = time.Since(box.fetched) < drainingFor })
	return draining
}

func (a *activity) noteFull(id did.DID, full api.FullFor) {
	a.edit(id, func(box *mailboxActivity) {
		if box.full != api.FullForEveryone {
			box.full = full
		}
	})
}

// takeFull returns what noteFull recorded, and clears it.
func (a *activity) takeFull(id did.DID) (full api.FullFor) {
	a.edit(id, func(box *mailboxActivity) { full, box.full = box.full, "" })
	return full
}
