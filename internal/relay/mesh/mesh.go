// Package mesh makes a DID's site, card and mailbox reachable from every relay.
// Start with [Start]. [Mesh.Refresh] finds what is kept elsewhere, and
// [Mesh.Accepted] makes known what is kept here.
//
// A relay that hosts or mirrors a DID is one of its holders, and says so with a
// provider record. The record is only a hint: whatever a holder sends goes
// through the content repository, which verifies it and refuses a rollback.
package mesh

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"relayd/internal/relay/content"
	"relayd/internal/relay/mesh/p2p"
	"relayd/internal/relay/store"
	"relayd/internal/wire/did"
)

// These are on a peer's answer to a GET of what it keeps. They spare both sides
// the transfer of an older envelope. A peer that lies in them only rules itself out.
const (
	// tsHeader is the ts that it has, or -1 for a mirror that has nothing yet.
	tsHeader = "Relayd-Ts"
	// epochHeader is the site's floor. A relay that knows no manifests sends none.
	epochHeader = "Relayd-Epoch"
)

// A Mesh is safe for concurrent use.
type Mesh struct {
	*p2p.Node
	content *content.Repository
	log     *slog.Logger

	lookups   lookups
	asks      singleflight.Group
	transfers transfers
	// rejected spares downloading again what was just found useless.
	rejected *lru.Cache[heldEnvelope, rejection]
	// damaged holds the subjects whose stored bytes await repair.
	damaged  sync.Map
	refusals rate.Sometimes

	// Announcing has a job to itself, so that no slow holder delays it.
	jobs []*job
	// completing is the job that fetches the blobs that sites lack.
	completing  *job
	completions completions

	ctx  context.Context
	stop context.CancelFunc
	// life is held to start a task, so that none starts after Close has waited.
	life  sync.Mutex
	tasks sync.WaitGroup
}

// A subject is one DID's site or card.
type subject struct {
	kind store.Kind
	id   did.DID
}

func (s subject) path() string { return "/" + s.kind.String() + "/" + s.id.String() }

// Key is what a DID's holders announce: the CIDv1 (raw, SHA-256) of "relayd:" + DID.
func Key(id did.DID) cid.Cid {
	sum, _ := multihash.Sum([]byte("relayd:"+id.String()), multihash.SHA2_256, -1) // SHA-256 is built in.
	return cid.NewCidV1(cid.Raw, sum)
}

// Start joins the network and announces what the content repository keeps. opts.Handler
// must answer from that content repository alone.
func Start(opts p2p.Options, from *content.Repository) (_ *Mesh, err error) {
	m := &Mesh{
		content: from, log: opts.Log,
		transfers: transfers{active: map[heldEnvelope]*transfer{}},
		refusals:  rate.Sometimes{First: 10, Interval: time.Minute},
	}
	// Only a size below one is an error.
	m.rejected, _ = lru.New[heldEnvelope, rejection](1024)
	m.lookups.latest, _ = lru.New[subject, *lookup](rememberedLookups)
	m.completing = newJob(m.complete)
	m.completions.byDID = map[did.DID]*completion{}
	m.jobs = []*job{newJob(m.announce), newJob(m.reconcile), m.completing}
	opts.Handler, opts.SiteBytes = m.withTS(opts.Handler), from.Limits().Bytes
	if m.Node, err = p2p.Start(opts); err != nil {
		return nil, err
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	from.SetHolders(m)
	m.startJobs(cmp.Or(opts.RecordLife, p2p.DefaultRecordLife) / renewalsPerLife)
	return m, nil
}

// Close leaves the mesh. Once it returns, the mesh stores nothing more.
func (m *Mesh) Close() error {
	m.content.SetHolders(nil)
	m.life.Lock()
	m.stop()
	m.life.Unlock()
	err := m.Node.Close()
	m.tasks.Wait()
	return err
}

// spawn runs a task that Close waits for, and reports false after Close.
func (m *Mesh) spawn(task func()) bool {
	m.life.Lock()
	defer m.life.Unlock()
	if m.ctx.Err() != nil {
		return false
	}
	m.tasks.Go(task)
	return true
}

// sleep reports false if the mesh closed meanwhile.
func (m *Mesh) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-m.ctx.Done():
		return false
	}
}

// head returns what is known of s, and whether a copy that can be served is here.
func (m *Mesh) head(s subject) (head store.Head, usable bool) {
	head, err := m.content.Head(s.kind, s.id)
	_, damaged := m.damaged.Load(s)
	return head, err == nil && head.Present() && !damaged
}

// keeps reports whether this relay hosts or mirrors s.
func (m *Mesh) keeps(s subject) bool {
	rule := m.content.Rule(s.id)
	head, _ := m.head(s)
	// A site that is present and not kept is too large for its mirror rule.
	return !rule.Blocked && (head.Kept() || head.Hosted || rule.Mirrored && !head.Present())
}

func (m *Mesh) withTS(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, kind := range store.Kinds {
			name, ok := strings.CutPrefix(r.URL.Path, "/"+kind.String()+"/")
			if !ok {
				continue
			}
			if id, err := did.Parse(name); err == nil && m.keeps(subject{kind, id}) {
				ts := -1.0
				head, _ := m.head(subject{kind, id})
				if head.Present() {
					ts = head.Version.TS
				}
				if kind == store.Site {
					w.Header().Set(epochHeader, strconv.FormatInt(head.Floor, 10))
				}
				w.Header().Set(tsHeader, strconv.FormatFloat(ts, 'f', -1, 64))
			}
		}
		next.ServeHTTP(w, r)
		m.afterOffer(r)
	})
}
