package relay

import (
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/mailbox"
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// A meshLink is the relay's hold on its mesh, which can start at any time. The
// zero value is a mesh that is off.
type meshLink struct{}

// startMesh runs once the routes exist: peers are served r.peerRoutes(), and
// admin calls go on r.adminRoutes.
func (r *Relay) startMesh() error { return nil }

func (*meshLink) forGateway() gateway.Mesh    { return nil }
func (*meshLink) forMailbox() mailbox.Mesh    { return nil }
func (*meshLink) damaged(store.Kind, did.DID) {}
func (*meshLink) mirrored(did.DID)            {}
func (*meshLink) addrs() []string             { return nil }
func (*meshLink) gatewayURL() string          { return "" }
func (*meshLink) close() error                { return nil }
