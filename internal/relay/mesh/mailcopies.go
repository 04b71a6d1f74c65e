package mesh

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/maypok86/otter/v2"

	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
)

const (
	// copiesOfMail is how many mirrors are given an item, so that one which
	// loses it does no harm.
	copiesOfMail = 3
	// The search for a DID's mirrors takes at most mirrorSearch, and its result
	// is used for mirrorsFreshFor. Mail often comes many items at a time.
	mirrorSearch, mirrorsFreshFor = 1500 * time.Millisecond, 15 * time.Second
	// leaveTimeout keeps the answer to a sender within the time that it waits.
	leaveTimeout = 4 * time.Second
)

// mirrorList is the holders of one DID that have not yet failed to take its mail.
type mirrorList struct {
	mu    sync.Mutex
	peers []peer.ID
}

// Mail is a [Mesh] as the mailbox uses it, which can also leave mail at mirrors.
type Mail struct {
	*Mesh
	mirrorLists *otter.Cache[did.DID, *mirrorList]
}

// NewMail returns the mail side of m.
func NewMail(m *Mesh) *Mail {
	return &Mail{m, otter.Must(&otter.Options[did.DID, *mirrorList]{
		MaximumSize: 256, ExpiryCalculator: otter.ExpiryCreating[did.DID, *mirrorList](mirrorsFreshFor),
	})}
}

// Connected reports whether a connection to the relay with that peer ID is open.
func (m *Mail) Connected(peerID string) bool {
	id, err := peer.Decode(peerID)
	return err == nil && m.IsConnected(id)
}

// LeaveCopies gives an item to some of its recipient's holders, other than the
// relay that has the mailbox, and reports whether one took it.
func (m *Mail) LeaveCopies(ctx context.Context, to did.DID, mailboxPeer string, item []byte) (left bool) {
	list, err := m.mirrorLists.Get(ctx, to, otter.LoaderFunc[did.DID, *mirrorList](m.findMirrors))
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	list.mu.Lock()
	candidates := slices.DeleteFunc(slices.Clone(list.peers), func(id peer.ID) bool { return id.String() == mailboxPeer })
	list.mu.Unlock()
	for batch := range slices.Chunk(candidates, copiesOfMail) {
		var posts sync.WaitGroup
		for _, mirror := range batch {
			posts.Go(func() {
				err := m.post(ctx, mirror, api.MirrorSendPath, bytes.NewReader(item))
				refusal, refused := errors.AsType[*api.Error](err)
				list.mu.Lock()
				defer list.mu.Unlock()
				left = left || err == nil
				// Other refusals are about this item, and a sender that left is not the mirror's fault.
				if refused && refusal.Code == api.NotFound || err != nil && !refused && !errors.Is(err, context.Canceled) {
					list.peers = slices.DeleteFunc(list.peers, func(id peer.ID) bool { return id == mirror })
				}
			})
		}
		if posts.Wait(); left || ctx.Err() != nil {
			break
		}
	}
	return left
}

func (m *Mail) findMirrors(_ context.Context, id did.DID) (*mirrorList, error) {
	ctx, cancel := context.WithTimeout(m.ctx, mirrorSearch)
	defer cancel()
	list := &mirrorList{}
	for holder := range m.Providers(ctx, Key(id), 2*maxHolders) {
		list.peers = append(list.peers, holder)
	}
	// A holder that was just started may not have announced itself yet.
	if len(list.peers) < 2 {
		time.AfterFunc(missFor, func() { m.mirrorLists.Invalidate(id) })
	}
	// In one order, a sender's later tries go to the mirrors that have the item already.
	slices.Sort(list.peers)
	return list, nil
}
