package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/relay/admin"
	"relayd/internal/relay/mesh"
	"relayd/internal/relay/mesh/invite"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/wire/did"
)

// The calls behind `relayd mesh`.
const (
	MeshPeers   admin.Op[admin.None, MeshStatus]    = "mesh/peers"
	MeshInvite  admin.Op[admin.None, invite.Invite] = "mesh/invite"
	MeshJoin    admin.Op[string, MeshStatus]        = "mesh/join"
	MeshLeave   admin.Op[admin.None, MeshStatus]    = "mesh/leave"
	MeshResolve admin.Op[did.DID, mesh.Survey]      = "mesh/resolve"
	MeshBlock   admin.Op[peer.ID, MeshStatus]       = "mesh/block"
	MeshUnblock admin.Op[peer.ID, MeshStatus]       = "mesh/unblock"
)

const (
	// invitePeers is how many ways in an invite names, so that it outlives its maker.
	invitePeers = 3
	joinTimeout = 20 * time.Second
)

var errMeshOff = errors.New("this relay's mesh is off; run `relayd mesh join` with a member's invite, " +
	"or start a mesh: set mesh.listen (--mesh-listen) to /ip4/0.0.0.0/tcp/4001 and restart the relay")

// MeshStatus is a relay's place in its mesh.
type MeshStatus struct {
	On     bool   `json:"on"`
	PeerID string `json:"peer_id"`
	// Addrs are usable as --peer.
	Addrs []string `json:"addrs"`
	// Observed are the IP addresses at which peers say that they see this
	// relay, public ones first.
	Observed  []string   `json:"observed"`
	PublicURL string     `json:"public_url"`
	Peers     []p2p.Peer `json:"peers"`
	Blocked   []peer.ID  `json:"blocked"`
}

// MeshStatus reads only memory, and never waits.
func (r *Relay) MeshStatus() MeshStatus {
	status := MeshStatus{PeerID: r.key.ID.String(), PublicURL: r.PublicURL(), Addrs: r.mesh.addrs(), Observed: r.mesh.observed()}
	if membership := r.mesh.membership.Load(); membership != nil {
		status.Blocked = membership.Blocked
	}
	if m := r.mesh.running.Load(); m != nil {
		status.On, status.Peers = true, m.Peers()
	}
	return status
}

func (r *Relay) registerMeshCalls() {
	MeshPeers.Handle(r.adminRoutes, func(context.Context, admin.None) (MeshStatus, error) { return r.MeshStatus(), nil })
	MeshInvite.Handle(r.adminRoutes, r.inviteToMesh)
	MeshResolve.Handle(r.adminRoutes, r.surveyMesh)
	handleMeshChange(r, MeshJoin, r.joinMesh)
	handleMeshChange(r, MeshLeave, r.leaveMesh)
	handleMeshChange(r, MeshBlock, r.blockPeer)
	handleMeshChange(r, MeshUnblock, r.unblockPeer)
}

// handleMeshChange serves a call that changes the membership, one at a time.
func handleMeshChange[In any](r *Relay, op admin.Op[In, MeshStatus], change func(context.Context, In) error) {
	op.Handle(r.adminRoutes, func(ctx context.Context, in In) (MeshStatus, error) {
		r.mesh.mu.Lock()
		defer r.mesh.mu.Unlock()
		err := change(ctx, in)
		return r.MeshStatus(), err
	})
}

// editMembership must be given an edit that replaces slices and does not write into them.
func (r *Relay) editMembership(edit func(*mesh.Membership)) error {
	membership := *r.mesh.membership.Load()
	edit(&membership)
	if err := membership.Save(r.store); err != nil {
		return err
	}
	r.mesh.membership.Store(&membership)
	return nil
}

func (r *Relay) inviteToMesh(context.Context, admin.None) (invite.Invite, error) {
	m := r.mesh.running.Load()
	if m == nil {
		return invite.Invite{}, errMeshOff
	}
	peers := p2p.Strings(m.Entrances(invitePeers)...)
	if len(peers) == 0 {
		return invite.Invite{}, errors.New("this relay listens nowhere and has no peer now, so it knows no way in; ask another member for an invite")
	}
	return invite.Invite{Peers: peers, Gateway: r.PublicURL()}, nil
}

func (r *Relay) surveyMesh(ctx context.Context, id did.DID) (mesh.Survey, error) {
	m := r.mesh.running.Load()
	if m == nil {
		return mesh.Survey{}, errMeshOff
	}
	return m.Survey(ctx, id), nil
}

func (r *Relay) joinMesh(ctx context.Context, line string) (err error) {
	in, err := invite.Parse(line)
	if err != nil {
		return err
	}
	peers := in.AddrInfos()
	if r.mesh.running.Load() == nil {
		if err := r.runMesh(); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, r.mesh.stop())
			}
		}()
	}
	m := r.mesh.running.Load()
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if err := m.Reach(ctx, peers); err != nil {
		return fmt.Errorf("cannot join with that invite: %w. Nothing was changed; check that the inviter is up "+
			"and that its mesh port is open, or ask for a new invite", err)
	}
	err = r.editMembership(func(membership *mesh.Membership) {
		earlier := slices.DeleteFunc(slices.Clone(membership.Joined), func(addr string) bool { return slices.Contains(in.Peers, addr) })
		all := slices.Concat(in.Peers, earlier)
		membership.Joined, membership.Gateway = all[:min(len(all), 2*invite.MaxPeers)], cmp.Or(in.Gateway, membership.Gateway)
	})
	if err == nil {
		m.AddSeeds(peers)
	}
	return err
}

func (r *Relay) leaveMesh(context.Context, admin.None) error {
	if err := r.editMembership(func(m *mesh.Membership) { m.Joined, m.Gateway = nil, "" }); err != nil {
		return err
	}
	return errors.Join(r.mesh.stop(), mesh.SavePeers(r.store, nil), r.runMeshIfWanted())
}

func (r *Relay) blockPeer(_ context.Context, id peer.ID) error {
	if id == r.key.ID {
		return errors.New("that is this relay's own ID; `relayd mesh peers` lists the others")
	}
	err := r.editMembership(func(m *mesh.Membership) {
		if !slices.Contains(m.Blocked, id) {
			m.Blocked = append(slices.Clone(m.Blocked), id)
		}
	})
	if m := r.mesh.running.Load(); err == nil && m != nil {
		err = m.Block(id)
	}
	return err
}

func (r *Relay) unblockPeer(_ context.Context, id peer.ID) error {
	err := r.editMembership(func(m *mesh.Membership) {
		m.Blocked = slices.DeleteFunc(slices.Clone(m.Blocked), func(blocked peer.ID) bool { return blocked == id })
	})
	if m := r.mesh.running.Load(); err == nil && m != nil {
		err = m.Unblock(id)
	}
	return err
}
