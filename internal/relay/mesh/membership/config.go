package membership

import (
	"errors"
	"fmt"

	ma "github.com/multiformats/go-multiaddr"

	"relayd/internal/relay/mesh/invite"
	"relayd/internal/relay/mesh/p2p"
)

// peerRateFactor is how many clients' worth of requests one peer may make,
// since a gateway asks on behalf of all its readers.
const peerRateFactor = 10

// configured is what the settings say of the mesh. It does not change while
// the relay runs.
type configured struct {
	node p2p.Options
	// invite is the zero value if the settings have none.
	invite invite.Invite
}

func readConfig(opts Options) (configured, error) {
	settings := opts.Config.Mesh
	listen, listenErr := parseAddrs("mesh.listen", settings.Listen)
	advertise, advertiseErr := parseAddrs("mesh.advertise", settings.Advertise)
	seeds, err := p2p.ParsePeers(settings.Peers)
	if err != nil {
		err = fmt.Errorf("mesh.peers: %w", err)
	} else if len(settings.Listen) == 0 && (len(settings.Advertise) > 0 || settings.UPnP) {
		err = errors.New("mesh.advertise and mesh.upnp need a port to lead to; set --mesh-listen too")
	}
	if err := errors.Join(listenErr, advertiseErr, err); err != nil {
		return configured{}, err
	}
	c := configured{node: p2p.Options{
		Key: opts.Key.Private, Listen: listen, Advertise: advertise, Domain: opts.Config.Domain, UPnP: settings.UPnP, Seeds: seeds,
		Rate: float64(peerRateFactor * opts.Config.RateLimit), Log: opts.Log,
	}}
	if settings.Invite != "" {
		in, err := invite.Parse(settings.Invite)
		if err != nil {
			return configured{}, fmt.Errorf("mesh.invite: %w", err)
		}
		c.node.Seeds, c.invite = append(c.node.Seeds, in.AddrInfos()...), in
	}
	return c, nil
}

func parseAddrs(setting string, texts []string) (addrs []ma.Multiaddr, err error) {
	for _, text := range texts {
		addr, err := p2p.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", setting, err)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}
