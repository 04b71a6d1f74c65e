package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"relayd/internal/relay/admin"
	"relayd/internal/relay/mesh"
	"relayd/internal/relay/mesh/community"
	"relayd/internal/relay/mesh/invite"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/wire/did"
)

// The calls behind `relayd mesh`.
const (
	PeersCall   admin.Op[admin.None, Status]        = "mesh/peers"
	InviteCall  admin.Op[admin.None, invite.Invite] = "mesh/invite"
	JoinCall    admin.Op[string, Status]            = "mesh/join"
	LeaveCall   admin.Op[admin.None, Status]        = "mesh/leave"
	ResolveCall admin.Op[did.DID, mesh.Survey]      = "mesh/resolve"
	BlockCall   admin.Op[peer.ID, Status]           = "mesh/block"
	UnblockCall admin.Op[peer.ID, Status]           = "mesh/unblock"
	// StatusCall asks the members, and so may take a few seconds.
	StatusCall admin.Op[admin.None, community.Status] = "mesh/status"
	// PageCall returns the path of the operator's page, with its secret.
	PageCall admin.Op[admin.None, string] = "mesh/page"
	// MirrorCall takes the quota for each named DID, or 0 to stop.
	MirrorCall admin.Op[int64, Status] = "mesh/mirror"
)

const (
	// invitePeers is how many relays an invite names, so that it still works
	// when the inviter is off.
	invitePeers = 3
	joinTimeout = 20 * time.Second
)

var errMeshOff = errors.New("this relay's mesh is off; run `relayd mesh join` with a member's invite, " +
	"or start a mesh: set mesh.listen (--mesh-listen) to /ip4/0.0.0.0/tcp/4001 and restart the relay")

// Status is a relay's place in its mesh.
type Status struct {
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
	// Community is absent in a mesh without a roster.
	Community *Joining `json:"community,omitzero"`
}

// Status reads only memory, and never waits.
func (m *Manager) Status() Status {
	status := Status{
		PeerID: m.opts.Key.ID.String(), PublicURL: m.PublicURL(), Addrs: m.Addrs(), Observed: m.Observed(), Blocked: m.chosen().Blocked,
		Community: m.joining(),
	}
	if running := m.running.Load(); running != nil {
		status.On, status.Peers = true, running.Peers()
	}
	return status
}

// RegisterCalls serves the calls on the admin socket.
func (m *Manager) RegisterCalls(mux *http.ServeMux) {
	PeersCall.Handle(mux, func(context.Context, admin.None) (Status, error) { return m.Status(), nil })
	InviteCall.Handle(mux, m.invite)
	ResolveCall.Handle(mux, m.resolve)
	StatusCall.Handle(mux, func(ctx context.Context, _ admin.None) (community.Status, error) { return m.MeshStatus(ctx) })
	PageCall.Handle(mux, func(context.Context, admin.None) (string, error) { return m.page.Path(), nil })
	handleChange(m, mux, MirrorCall, m.mirrorCommunity)
	handleChange(m, mux, JoinCall, m.join)
	handleChange(m, mux, LeaveCall, m.leave)
	handleChange(m, mux, BlockCall, m.blockPeer)
	handleChange(m, mux, UnblockCall, m.unblockPeer)
}

// handleChange serves a call that changes the choices. Such calls run one at a time.
func handleChange[In any](m *Manager, mux *http.ServeMux, op admin.Op[In, Status], change func(context.Context, In) error) {
	op.Handle(mux, func(ctx context.Context, in In) (Status, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		err := change(ctx, in)
		return m.Status(), err
	})
}

func (m *Manager) invite(context.Context, admin.None) (invite.Invite, error) {
	running := m.running.Load()
	if running == nil {
		return invite.Invite{}, errMeshOff
	}
	in := invite.Invite{Gateway: m.PublicURL()}
	if c := m.Community(); c != nil {
		if !c.Listed() {
			return invite.Invite{}, errors.New("this relay is not a member of its community yet; ask the organiser for an invite")
		}
		in = invite.ToCommunity(c.Roster())
	}
	if len(in.Peers) == 0 {
		in.Peers = p2p.Strings(running.JoinPoints(invitePeers)...)
	}
	if len(in.Peers) == 0 {
		return invite.Invite{}, errors.New("this relay listens nowhere and has no peer now, so it knows no way in; ask another member for an invite")
	}
	return in, nil
}

func (m *Manager) resolve(ctx context.Context, id did.DID) (mesh.Survey, error) {
	running := m.running.Load()
	if running == nil {
		return mesh.Survey{}, errMeshOff
	}
	return running.Survey(ctx, id), nil
}

func (m *Manager) join(ctx context.Context, line string) (err error) {
	in, err := invite.Parse(line)
	if err != nil {
		return err
	}
	if err := m.checkSameCommunity(in); err != nil {
		return err
	}
	if !in.Community.IsZero() {
		return m.joinCommunity(ctx, in)
	}
	peers := in.AddrInfos()
	if m.running.Load() == nil {
		if err := m.run(); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, m.stop())
			}
		}()
	}
	running := m.running.Load()
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if err := running.Reach(ctx, peers); err != nil {
		return fmt.Errorf("cannot join with that invite: %w. Nothing was changed; check that the inviter is up "+
			"and that its mesh port is open, or ask for a new invite. A community is joined only with its own invite", err)
	}
	if err = m.chooseInvite(in); err == nil {
		running.AddSeeds(peers)
	}
	return err
}

func (m *Manager) chooseInvite(in invite.Invite) error {
	return m.choose(func(c *choices) {
		c.Community = cmp.Or(in.Community, c.Community)
		earlier := slices.DeleteFunc(slices.Clone(c.Joined), func(addr string) bool { return slices.Contains(in.Peers, addr) })
		all := slices.Concat(in.Peers, earlier)
		c.Joined, c.Gateway = all[:min(len(all), 2*invite.MaxPeers)], cmp.Or(in.Gateway, c.Gateway)
	})
}

func (m *Manager) leave(context.Context, admin.None) error {
	if err := m.choose(func(c *choices) { *c = choices{Blocked: c.Blocked} }); err != nil {
		return err
	}
	// The roster stays saved, so that joining again cannot bring back an older one.
	return errors.Join(m.stop(), savePeers(m.opts.Settings, nil), m.enterCommunity(), m.runIfWanted())
}

func (m *Manager) blockPeer(_ context.Context, id peer.ID) error {
	if id == m.opts.Key.ID {
		return errors.New("that is this relay's own ID; `relayd mesh peers` lists the others")
	}
	err := m.choose(func(c *choices) {
		if !slices.Contains(c.Blocked, id) {
			c.Blocked = append(slices.Clone(c.Blocked), id)
		}
	})
	if running := m.running.Load(); err == nil && running != nil {
		err = running.Block(id)
	}
	return err
}

func (m *Manager) unblockPeer(_ context.Context, id peer.ID) error {
	err := m.choose(func(c *choices) {
		c.Blocked = slices.DeleteFunc(slices.Clone(c.Blocked), func(blocked peer.ID) bool { return blocked == id })
	})
	if running := m.running.Load(); err == nil && running != nil {
		err = running.Unblock(id)
	}
	return err
}
