package config

// Mesh is the settings of the libp2p mesh. It is off unless Listen, Peers or
// Invite is set, or the relay has joined one.
type Mesh struct {
	Listen    []string `name:"mesh-listen" key:"mesh.listen" placeholder:"MULTIADDR" help:"Accept peers here, as in /ip4/0.0.0.0/tcp/4001 or /ip4/0.0.0.0/udp/4001/quic-v1."`
	Peers     []string `name:"peer" key:"mesh.peers" placeholder:"MULTIADDR" help:"A member of the mesh. Without --mesh-listen, this relay only dials out."`
	Invite    string   `name:"mesh-invite" key:"mesh.invite" placeholder:"LINE" help:"An invite to join with at every start."`
	Advertise []string `name:"mesh-advertise" key:"mesh.advertise" placeholder:"MULTIADDR" help:"Tell peers of a way in that no interface shows, such as a forwarded port."`
	UPnP      bool     `name:"mesh-upnp" key:"mesh.upnp" help:"Ask the router to forward the mesh's ports. Untested."`
}
