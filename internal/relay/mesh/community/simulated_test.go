// Under the race detector, Go 1.26 can crash in its own timers when many goroutines
// share a simulated clock. So these tests run without it.
//
//go:build !race

package community_test

import (
	"archive/tar"
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	"github.com/marcopolo/simnet"
	ma "github.com/multiformats/go-multiaddr"

	"relayd/internal/relay/apierror"
	"relayd/internal/relay/content"
	"relayd/internal/relay/gateway"
	"relayd/internal/relay/httpd"
	"relayd/internal/relay/mesh"
	"relayd/internal/relay/mesh/community"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/relay/store"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	wire "relayd/internal/wire/community"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// These tests run whole communities on go-libp2p's simulated network, which has
// no sockets, under a simulated clock. Only the network's delay takes time, so
// their durations are exact on any machine, and leave out CPU and disk.

const roundTrip = 40 * time.Millisecond

type simulation struct {
	t       *testing.T
	network *simnet.Simnet
	key     did.Key
	roster  *wire.Verified
	members []*member
}

type member struct {
	*mesh.Mesh
	key       crypto.PrivKey
	ip        net.IP
	listen    []ma.Multiaddr
	gateway   *gateway.Gateway
	community *community.Community
	// traffic is the bytes sent and received, with IPv4 and UDP headers.
	traffic atomic.Int64
}

type countedConn struct {
	*simnet.SimConn
	traffic *atomic.Int64
}

const headerBytes = 28

func (c countedConn) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := c.SimConn.ReadFrom(p)
	c.traffic.Add(int64(n + headerBytes))
	return n, from, err
}

func (c countedConn) WriteTo(p []byte, to net.Addr) (int, error) {
	c.traffic.Add(int64(len(p) + headerBytes))
	return c.SimConn.WriteTo(p, to)
}

func (m *member) PreferredSourceIPForDestination(*net.UDPAddr) (net.IP, error) { return m.ip, nil }

// simulate makes a community whose first members listen. It starts none of them.
func simulate(t *testing.T, size, listeners int) *simulation {
	s := &simulation{t: t, key: did.NewKey(), network: &simnet.Simnet{
		LatencyFunc: simnet.StaticLatency(roundTrip / 2), Logger: slog.New(slog.DiscardHandler),
	}}
	s.network.Start()
	t.Cleanup(s.network.Close)
	roster := wire.Roster{Name: "simulated"}
	for i := range size {
		m := &member{ip: net.IPv4(198, 18, byte(i), 1)} // RFC 2544 keeps this range for benchmarks.
		var err error
		m.key, _, err = crypto.GenerateEd25519Key(nil)
		testkit.Must(t, err)
		relay := wire.Relay{Name: fmt.Sprint("member ", i)}
		relay.Peer, err = peer.IDFromPrivateKey(m.key)
		testkit.Must(t, err)
		if i < listeners {
			relay.Addrs = []string{"/ip4/" + m.ip.String() + "/udp/4001/quic-v1"}
			m.listen = p2p.Direct(relay.Addrs)
		}
		s.members, roster.Relays = append(s.members, m), append(roster.Relays, relay)
	}
	var err error
	s.roster, err = wire.Sign(s.key, 1, roster)
	testkit.Must(t, err)
	return s
}

// start runs a member, which mirrors the given DIDs from the beginning.
func (s *simulation) start(m *member, mirrored map[did.DID]store.CommunityRule) {
	t, log := s.t, slog.New(slog.DiscardHandler)
	db, err := store.Open(t.TempDir(), 256<<20)
	testkit.Must(t, err)
	_, err = db.SetCommunityRules(mirrored)
	testkit.Must(t, err)
	id, _ := peer.IDFromPrivateKey(m.key)
	m.community = community.New(community.Options{
		DID: s.key.DID(), Self: id, Roster: s.roster, Log: log, Save: func(*wire.Verified) error { return nil },
		Apply: func(c *community.Community) error { m.SetMembers(c.Members()); return nil },
	})
	m.gateway = &gateway.Gateway{
		Content: content.New(db, site.MaxLimits, log), Responder: httpd.NewResponder(log, apierror.Explain), RateLimit: httpd.NewRateLimit(0, nil),
		Mesh: func() gateway.Mesh { return m.Mesh }, PublicURL: func() string { return "" }, OpenPublishing: true,
	}
	rosterRoutes := community.Server{Joined: func() *community.Community { return m.community }}.Routes()
	link := simnet.LinkSettings{BitsPerSecond: 50 * simnet.Mibps, FlowBucketCount: 8}
	m.Mesh, err = mesh.Start(p2p.Options{
		Key: m.key, Listen: m.listen, Members: m.community.Members(), Log: log,
		Handler: m.gateway.Responder.PeerMux(append(m.gateway.Routes(), rosterRoutes...)),
		QUIC: []quicreuse.Option{
			quicreuse.OverrideSourceIPSelector(func() (quicreuse.SourceIPSelector, error) { return m, nil }),
			quicreuse.OverrideListenUDP(func(_ string, at *net.UDPAddr) (net.PacketConn, error) {
				endpoint := &net.UDPAddr{IP: m.ip, Port: max(at.Port, 4000)}
				return countedConn{s.network.NewEndpoint(endpoint, simnet.NodeBiDiLinkSettings{Uplink: link, Downlink: link}), &m.traffic}, nil
			}),
		},
	}, m.gateway.Content)
	testkit.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var spreading sync.WaitGroup
	spreading.Go(func() { m.community.Spread(ctx, m.Node) })
	t.Cleanup(func() {
		cancel()
		spreading.Wait()
		_ = m.Close() // Its peers may be gone already.
		testkit.Must(t, db.Close())
	})
}

// startAll starts members a little apart, and lets their routing tables fill.
func (s *simulation) startAll(members []*member) {
	for _, m := range members {
		s.start(m, nil)
		time.Sleep(100 * time.Millisecond)
	}
	time.Sleep(time.Minute)
}

// publish posts a site of one page as `relayd publish` does.
func (s *simulation) publish(at *member, text string) did.DID {
	key := did.NewKey()
	routes := at.gateway.Responder.ClientMux(at.gateway.Routes())
	post := func(path string, body []byte) int {
		w := httptest.NewRecorder()
		routes.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)))
		return w.Code
	}
	manifest, blobs := wiretest.Manifest(s.t, key, 1, site.Index, text)
	var upload bytes.Buffer
	archive := tar.NewWriter(&upload)
	for hash, blob := range blobs {
		testkit.Must(s.t, archive.WriteHeader(&tar.Header{Name: hash.String(), Size: int64(len(blob))}))
		_, err := archive.Write(blob)
		testkit.Must(s.t, err)
	}
	testkit.Must(s.t, archive.Close())
	if first, last := post("/site", manifest.Bytes()), post("/blobs/"+key.DID().String(), upload.Bytes()); last != http.StatusOK {
		s.t.Fatalf("publishing got the statuses %d and %d", first, last)
	}
	return key.DID()
}

// coldPages returns, in order, the round trips that first requests took. Each
// is for a new site of 10 KB on one of hosts, made at one of gateways.
func (s *simulation) coldPages(count int, hosts, gateways []*member) (trips []float64) {
	pick := rand.New(rand.NewPCG(1, 2))
	for len(trips) < count {
		host, reader := hosts[pick.IntN(len(hosts))], gateways[pick.IntN(len(gateways))]
		if host == reader {
			continue
		}
		text := wiretest.Noise(fmt.Sprint(len(trips)), 10_000)
		id := s.publish(host, text)
		time.Sleep(time.Second) // For the announcement.
		w, began := httptest.NewRecorder(), time.Now()
		reader.gateway.ServePage(w, httptest.NewRequest(http.MethodGet, "/"+id.ZKey()+"/", nil))
		trips = append(trips, float64(time.Since(began))/float64(roundTrip))
		if w.Body.String() != text {
			s.t.Fatalf("status %d: %.200q", w.Code, w.Body)
		}
	}
	slices.Sort(trips)
	return trips
}

// idleTraffic returns, in order, the megabytes that each of members would send
// and receive in a day, going by a shorter time.
func idleTraffic(members []*member, over time.Duration) (perDay []float64) {
	for _, m := range members {
		m.traffic.Store(0)
	}
	time.Sleep(over)
	for _, m := range members {
		perDay = append(perDay, float64(m.traffic.Load())/1e6*float64(24*time.Hour)/float64(over))
	}
	return perDay
}

func summary(values []float64) string {
	values = slices.Sorted(slices.Values(values))
	return fmt.Sprintf("median %.1f, 90th percentile %.1f, most %.1f", values[len(values)/2], values[len(values)*9/10], values[len(values)-1])
}

var full = flag.Bool("full", false, "simulate up to 200 relays and 10,000 DIDs, which takes tens of minutes of CPU time")

// scale chooses between the ordinary run's figure and that of -full.
func scale[T any](ordinary, large T) T {
	if *full {
		return large
	}
	return ordinary
}

func (s *simulation) checkRosterSpreads() {
	roster := s.roster.Roster()
	roster.Name = "renamed"
	next, err := wire.Sign(s.key, 2, roster)
	testkit.Must(s.t, err)
	began := time.Now()
	_, err = s.members[len(s.members)-1].community.Accept(next.Bytes())
	testkit.Must(s.t, err)
	for slices.ContainsFunc(s.members, func(m *member) bool { return m.community.Roster().Name != roster.Name }) {
		if time.Sleep(10 * time.Millisecond); time.Since(began) > 10*time.Second {
			s.t.Fatal("a new roster has not reached every member in 10 s")
		}
	}
	s.t.Logf("a new roster of %d bytes reached %d members in %s", len(next.Bytes()), len(s.members), time.Since(began))
}

func TestAColdPageAmongListenersTakesFewRoundTrips(t *testing.T) {
	testkit.SkipIfShort(t, "it simulates a whole community")
	synctest.Test(t, func(t *testing.T) {
		size := scale(12, 200)
		s := simulate(t, size, size)
		s.startAll(s.members)
		trips := s.coldPages(scale(10, 100), s.members, s.members)
		t.Logf("round trips for a cold page among %d listeners: %s", size, summary(trips))
		if trips[len(trips)/2] > 8 {
			t.Error("the median is above 8")
		}
		s.checkRosterSpreads()
		// The DHT refreshes its table every ten minutes.
		t.Logf("idle MB a day for each: %s", summary(idleTraffic(s.members, scale(time.Minute, 10*time.Minute))))
	})
}

func TestAColdPageFromAHomeTakesFewRoundTrips(t *testing.T) {
	testkit.SkipIfShort(t, "it simulates a whole community")
	synctest.Test(t, func(t *testing.T) {
		size, listeners := scale(12, 200), scale(2, 8)
		s := simulate(t, size, listeners)
		s.startAll(s.members)
		gateways, homes := s.members[:listeners], s.members[listeners:]
		trips := s.coldPages(scale(10, 100), homes, gateways)
		t.Logf("round trips for a cold page from one of %d homes at one of %d listeners: %s", len(homes), listeners, summary(trips))
		if trips[len(trips)/2] > 8 {
			t.Error("the median is above 8")
		}
		s.checkRosterSpreads()
		perDay := idleTraffic(s.members, scale(time.Minute, 10*time.Minute))
		t.Logf("idle MB a day for a listener: %s; for a home: %s", summary(perDay[:listeners]), summary(perDay[listeners:]))
		t.Logf("round trips for a cold page from one home at another: %s", summary(s.coldPages(scale(5, 50), homes, homes)))
	})
}

func TestARelayAnnouncesAllItsDIDsAfterAStart(t *testing.T) {
	testkit.SkipIfShort(t, "it simulates a whole community")
	synctest.Test(t, func(t *testing.T) {
		size, count := scale(8, 40), scale(200, 10_000)
		s := simulate(t, size, size)
		holder, others := s.members[0], s.members[1:]
		s.startAll(others)
		mirrored := map[did.DID]store.CommunityRule{}
		for range count {
			mirrored[did.NewKey().DID()] = store.CommunityRule{MirrorQuota: 1}
		}
		s.start(holder, mirrored)
		took := time.Duration(count/10)*time.Second + 10*time.Second // A relay announces ten DIDs a second.
		time.Sleep(took)
		t.Logf("announcing %d DIDs among %d listeners: %.1f MB in %s", count, size, float64(holder.traffic.Load())/1e6, took)
		asked := 0
		for id := range mirrored {
			if <-others[asked%len(others)].Providers(t.Context(), mesh.Key(id), 1) != holder.ID() {
				t.Errorf("the holder of %s is not found", id)
			}
			if asked++; asked == scale(20, 200) {
				break
			}
		}
	})
}
