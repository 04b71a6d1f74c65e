package p2p

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"

	"relayd/internal/wire/api"
)

// Protocol is HTTP/1.1, one request on each stream.
const Protocol = "/relayd/http/1"

const (
	// A peer has quietTimeout to be reached, and again for each next byte.
	quietTimeout = 10 * time.Second
	// transferTimeout bounds a whole exchange: 8 MiB at about 220 kbit/s.
	transferTimeout = 5 * time.Minute
	maxHeaderBytes  = 8 << 10
)

var (
	// ErrNoRoute is wrapped when no connection to the peer could be made.
	ErrNoRoute = errors.New("cannot connect")
	// ErrQuiet ends an exchange that has stopped moving.
	ErrQuiet = errors.New("the peer did not answer in time")
)

func (n *Node) startHTTP() error {
	listener, err := gostream.Listen(n.host, Protocol)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(n.serve),
		ReadHeaderTimeout: quietTimeout,
		ReadTimeout:       transferTimeout,
		WriteTimeout:      transferTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(n.opts.Log.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false)
	go server.Serve(listener) //nolint:errcheck // It ends only when closed.
	n.closers = append(n.closers, server.Close)
	n.client = &http.Transport{
		DialContext:            n.openStream,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		WriteBufferSize:        16 << 10,
	}
	return nil
}

func (n *Node) serve(w http.ResponseWriter, r *http.Request) {
	id, err := peer.Decode(r.RemoteAddr)
	switch members := n.members.Load(); {
	case err != nil || !n.peers.get(id).inbound.Allow():
		w.Header().Set("Retry-After", "1")
		refuse(w, api.Errorf(api.RateLimited, "This relay gets too many requests from yours. Try again in a second."))
	case !members.admit(id) && !members.OpenToAll(r):
		refuse(w, api.Errorf(api.NotAllowed, "This relay deals only with the members of its community. Ask the organiser to add yours."))
	case strings.HasPrefix(r.URL.Path, forwardPrefix):
		n.serveForward(w, r, id)
	default:
		n.opts.Handler.ServeHTTP(w, r)
	}
}

func refuse(w http.ResponseWriter, refusal *api.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refusal.Status)
	_ = json.MarshalWrite(w, refusal) // The peer may be gone.
}

// An exchange is one request in flight. It is cancelled when it stops moving.
type exchange struct {
	peer  peer.ID
	quiet *time.Timer
}

type exchangeKey struct{}

func (n *Node) openStream(ctx context.Context, _, _ string) (net.Conn, error) {
	e := ctx.Value(exchangeKey{}).(*exchange)
	ctx, cancel := context.WithTimeout(network.WithNoDial(overCircuits(ctx), "connected already"), quietTimeout)
	defer cancel()
	conn, err := gostream.Dial(ctx, n.host, e.peer, Protocol)
	if err != nil {
		return nil, err
	}
	return &stream{Conn: conn, exchange: e}, nil
}

type stream struct {
	net.Conn
	*exchange
}

func (s *stream) Read(p []byte) (int, error) {
	size, err := s.Conn.Read(p)
	s.quiet.Reset(quietTimeout)
	return size, err
}

func (s *stream) Write(p []byte) (int, error) {
	size, err := s.Conn.Write(p)
	// What was just written may wait in buffers for a slow uplink.
	if size >= bulkBytes {
		s.quiet.Reset(6 * quietTimeout)
	}
	return size, err
}

// Close resets the stream, since nothing else stops a peer that is still sending.
func (s *stream) Close() error { return s.Conn.(interface{ Reset() error }).Reset() }

// Do sends a request, whose URL is only a path, to a peer, finding and dialling
// it as need be. The caller bounds what it reads of the body, and closes it.
func (n *Node) Do(id peer.ID, req *http.Request) (*http.Response, error) {
	ctx, fail := context.WithCancelCause(req.Context())
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	e := &exchange{peer: id, quiet: time.AfterFunc(quietTimeout, func() { fail(ErrQuiet) })}
	end := func() {
		e.quiet.Stop()
		cancel()
		fail(nil)
	}
	slots := n.peers.get(id).outbound
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		end()
		return nil, context.Cause(ctx)
	}
	release := sync.OnceFunc(func() {
		end()
		<-slots
	})
	slow := time.AfterFunc(slowAfter, func() { n.probe(id) })
	defer slow.Stop()

	req = req.Clone(context.WithValue(ctx, exchangeKey{}, e))
	req.URL.Scheme, req.URL.Host = "http", "relayd"
	var resp *http.Response
	err := n.connect(ctx, id)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrNoRoute, err)
	} else {
		resp, err = n.client.RoundTrip(req)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		release()
		return nil, err
	}
	resp.Body = body{resp.Body, release}
	return resp, nil
}

type body struct {
	io.ReadCloser
	release func()
}

func (b body) Close() error {
	b.release()
	return b.ReadCloser.Close()
}
