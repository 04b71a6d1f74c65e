// Package relay wires the daemon together. [Start] opens the store and the
// ports, and [Relay.Run] serves until it is told to stop.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"relayd/internal/pages"
	"relayd/internal/relay/admin"
	"relayd/internal/relay/config"
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/mailbox"
	"relayd/internal/relay/peerkey"
	"relayd/internal/relay/shelf"
	"relayd/internal/relay/store"
	"relayd/internal/relay/web"
	"relayd/internal/wire/did"
)

// A Relay is one daemon.
type Relay struct {
	config config.Config
	log    *slog.Logger

	key       peerkey.Key
	store     *store.Store
	shelf     *shelf.Shelf
	responder *web.Responder
	gateway   *gateway.Gateway
	mailbox   *mailbox.Mailbox
	mesh      meshLink
	origins   originCache

	conns       *web.ConnLimit
	httpPort    net.Listener
	adminSocket net.Listener
	adminRoutes *http.ServeMux
}

// Start opens everything that can fail at the start. The caller must then call
// [Relay.Run], which closes it all.
func Start(c config.Config, log *slog.Logger) (_ *Relay, err error) {
	if err := c.Complete(); err != nil {
		return nil, err
	}
	r := &Relay{config: c, log: log, conns: &web.ConnLimit{Max: c.Limits.Connections}, adminRoutes: http.NewServeMux()}
	if r.store, err = store.Open(c.Data, int64(c.Limits.Store)); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = r.close() // The first error is the one to report.
		}
	}()
	if r.key, err = peerkey.Load(c.Data); err != nil {
		return nil, err
	}
	if r.httpPort, err = listenTCP(c.Listen, "--listen"); err != nil {
		return nil, err
	}
	if r.adminSocket, err = admin.Listen(c.Data); err != nil {
		return nil, err
	}
	r.assemble()
	if err := r.startMesh(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Relay) assemble() {
	c := &r.config
	r.shelf = shelf.New(r.store, c.Limits.OfSite(), r.log)
	r.shelf.OnDamage = r.mesh.damaged
	r.responder = web.NewResponder(r.log)
	rateLimit := web.NewRateLimit(c.RateLimit, c.Proxies())
	r.gateway = &gateway.Gateway{
		Shelf: r.shelf, Responder: r.responder, RateLimit: rateLimit, Mesh: r.mesh.forGateway, PublicURL: r.PublicURL,
		OpenPublishing: c.Publish == "open", AllowedOnly: c.Serve == "allowed", Allowed: c.AllowedDIDs(),
		AllowCommand: func(id did.DID) string { return "relayd admin allow " + id.String() },
	}
	r.mailbox = mailbox.New(mailbox.Options{
		Shelf: r.shelf, Responder: r.responder, RateLimit: rateLimit, Log: r.log, Mesh: r.mesh.forMailbox,
		PeerID: r.key.ID.String(), Origins: r.ownOrigins, ClockTrusted: func() bool { return true },
		Limits: c.Limits.OfMail(), Keep: time.Duration(c.Limits.KeepMail),
	})
	admin.Operations{Shelf: r.shelf, Configured: c.AllowedDIDs(), OnMirror: r.mesh.mirrored}.Register(r.adminRoutes)
}

// Run serves until ctx ends or a port fails. It then lets the requests in
// flight finish, and closes the store.
func (r *Relay) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var tasks errgroup.Group
	serve := func(server *http.Server, port net.Listener) {
		tasks.Go(func() error {
			defer stop()
			return serveUntil(ctx, server, port)
		})
	}
	serve(web.NewServer(r.publicRoutes(), r.log), web.Listener{Listener: r.httpPort, Limit: r.conns})
	serve(&http.Server{Handler: r.adminRoutes}, r.adminSocket)
	tasks.Go(func() error {
		r.mailbox.Run(ctx)
		return nil
	})

	if !pages.HasShim() {
		r.log.Warn(pages.NoShim)
	}
	r.log.Info("relay is serving", "url", r.URL(), "data", r.config.Data, "publish", r.config.Publish, "peer_id", r.key.ID)
	return errors.Join(tasks.Wait(), r.close())
}

func (r *Relay) close() error {
	for _, port := range []net.Listener{r.httpPort, r.adminSocket} {
		if port != nil {
			_ = port.Close() // Its server may have closed it already.
		}
	}
	return errors.Join(r.mesh.close(), r.store.Close())
}
