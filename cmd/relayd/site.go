package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"relayd/internal/agent/author"
	"relayd/internal/agent/author/adapt"
	"relayd/internal/agent/home"
	"relayd/internal/pages"
	"relayd/internal/safetext"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
	"relayd/internal/wire/siteaddr"
)

type siteCommands struct {
	Site struct {
		New     siteNewCommand     `cmd:"" help:"Write a starter site into a folder." example:"relayd site new my-site"`
		Check   siteCheckCommand   `cmd:"" help:"Find what will not work on a gateway, and list the site's tools." example:"relayd site check public --strict"`
		Preview sitePreviewCommand `cmd:"" help:"Serve a folder here, just as a gateway would, under the path and on an origin." example:"relayd site preview my-site"`

		History  siteHistoryCommand  `cmd:"" help:"List the versions of your site that its relay keeps." example:"relayd site history"`
		Rollback siteRollbackCommand `cmd:"" help:"Publish an earlier version again." example:"relayd site rollback" example:"relayd site rollback 1767225600"`
		Key      siteKeyCommands     `cmd:"" help:"Make and revoke the keys that let CI publish."`
	} `cmd:"" help:"Start, check and preview a site, and manage its versions and keys."`
	Publish   publishCommand   `cmd:"" help:"Sign a folder or an HTML file, and send it to your relay." example:"relayd publish my-site" example:"RELAYD_IDENTITY=$SECRET relayd publish public --exclude '*.mp4'"`
	Unpublish unpublishCommand `cmd:"" help:"Take your site down." example:"relayd unpublish"`
	Fetch     fetchCommand     `cmd:"" help:"Download a site and verify it." example:"relayd fetch https://relay.example.org/z6Mk… --out copy"`
}

// siteSourceFlags say how to read a site from disk.
type siteSourceFlags struct {
	Path    string     `arg:"" help:"The folder, or one HTML file."`
	Exclude []string   `sep:"none" help:"Leave out files that match, such as '*.mp4' or 'drafts/**'. Repeat it for more." placeholder:"PATTERN"`
	Index   string     `help:"The front page, for a folder with no index.html." placeholder:"FILE"`
	Base    adapt.Base `help:"The address that the site was built for. By default it is taken from the canonical link, the sitemap or CNAME." placeholder:"URL"`
	Raw     bool       `help:"Change nothing in any file."`
}

func (f siteSourceFlags) source() author.Source {
	return author.Source{Path: f.Path, Exclude: f.Exclude, Index: f.Index, Base: f.Base, Raw: f.Raw}
}

// localDestination is for commands that send nothing, and so need no identity.
// When none is chosen they use a throwaway key, and known is false.
func localDestination(agent *agentFlags) (to author.Destination, known bool, err error) {
	me, err := openSiteOwner(agent)
	if agent.noneChosen(err) {
		me, err = siteOwner{Signer: site.Signer{Key: did.NewKey()}}, nil
	} else {
		known = true
	}
	gateway := cmp.Or(me.settings.Relay.Address(), "http://localhost")
	return author.Destination{Key: me.Key, SiteKey: me.SiteKey, Gateway: gateway, Limits: site.MaxLimits}, known, err
}

type siteNewCommand struct {
	Dir  string `arg:"" help:"The folder to write. No file in it is replaced."`
	Name string `help:"The site's title. By default it is the name in your profile." placeholder:"TEXT"`
}

func (c *siteNewCommand) Run(term *console, agent *agentFlags) error {
	var id did.DID
	me, err := openSiteOwner(agent)
	switch {
	case err == nil:
		id = me.Owner()
	case !agent.noneChosen(err):
		return err
	}
	if err := author.NewSite(c.Dir, id, cmp.Or(c.Name, me.settings.Profile.DisplayName)); err != nil {
		return err
	}
	term.say("Wrote a site in %s. Edit %s to make it yours.", safetext.Line(c.Dir), safetext.Line(filepath.Join(c.Dir, site.Index)))
	term.note("See it with `relayd site preview %s`, and publish it with `relayd publish %[1]s`.", quotedForShell(safetext.Line(filepath.ToSlash(c.Dir))))
	if errors.Is(err, home.ErrNoIdentity) {
		term.note("Publishing needs an identity: `relayd init --relay URL`.")
	}
	return nil
}

type siteCheckCommand struct {
	siteSourceFlags
	Strict bool   `help:"Fail if anything will be blocked, a file cannot be adapted, a handoff goes to another DID, or the site is over the usual limits."`
	Place  string `enum:"both,path,origin,domain" default:"both" help:"Where to judge the site: under a gateway's path, on an origin, on an own domain with your _headers' policy, or both of the first two." placeholder:"PLACE"`
	jsonFlag
}

// place is the flag as findings name it.
func (c *siteCheckCommand) place() adapt.Place {
	if c.Place == "domain" {
		return adapt.OnOrigin
	}
	return adapt.Place(c.Place)
}

func (c *siteCheckCommand) Run(term *console, agent *agentFlags) error {
	to, known, err := localDestination(agent)
	if err != nil {
		return err
	}
	if c.Strict {
		to.Limits = site.DefaultLimits
	}
	to.OwnPolicy = c.Place == "domain"
	draft, err := prepareSite(c.source(), to)
	if err != nil {
		return err
	}
	defer draft.Close()
	draft.Findings = slices.DeleteFunc(draft.Findings, func(f adapt.Finding) bool { return !f.Place.Overlaps(c.place()) })
	if !known && dropHandoffFindings(draft) {
		term.note("There is no identity here, or none was chosen with --as, so the DIDs in handoffs were not compared with yours.")
	}
	err = c.report(term, reportOfDraft(draft), func() {
		describeDraft(term.say, draft)
		if draft.NeedsOrigin {
			term.say("The site needs an origin: an own domain, or a relay with a sites domain. Under a gateway's path it will not work in full.")
		}
		for _, tool := range draft.Tools {
			term.say("%s", safetext.Line(fmt.Sprintf("%s:%d: tool %s: %s", tool.File, tool.Line, tool.Name, tool.Description)))
		}
		term.say("%s; %s.", sizeOfDraft(draft), english.Plural(len(draft.Findings)+draft.Unlisted, "problem", ""))
	})
	if usual := site.DefaultLimits; draft.Bytes > usual.Total || len(draft.Listing.Files) > usual.ManifestFiles {
		term.note("Most relays take at most %s and %d files; --strict lists the largest.", humanize.IBytes(uint64(usual.Total)), usual.ManifestFiles)
	}
	if c.Strict {
		return errors.Join(err, strictVerdict(draft.Findings))
	}
	return err
}

// strictVerdict is an error if any finding is serious.
func strictVerdict(findings []adapt.Finding) error {
	failsIn := func(place adapt.Place) bool {
		return slices.ContainsFunc(findings, func(f adapt.Finding) bool { return f.Kind.Serious() && f.Place.Overlaps(place) })
	}
	const advice = "parts of the site will not work on a gateway; fix those listed, or leave their files out with --exclude"
	switch {
	case failsIn(adapt.OnOrigin):
		return errors.New(advice)
	case failsIn(adapt.UnderPath):
		return errors.New(advice + ". They fail only under the path, so if the site will have an origin, check it with --place origin")
	default:
		return nil
	}
}

type sitePreviewCommand struct {
	siteSourceFlags
	Listen    string `default:"127.0.0.1:8000" help:"Where to listen. Port 0 takes any free one." placeholder:"HOST:PORT"`
	OwnDomain bool   `help:"On the origin, honour the Content-Security-Policy in _headers, as an own domain does."`
}

func (c *sitePreviewCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	to, known, err := localDestination(agent)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen, or any free port with --listen 127.0.0.1:0", err)
	}
	defer listener.Close()
	to.Gateway = "http://" + listener.Addr().String()
	_, port, _ := net.SplitHostPort(listener.Addr().String()) // A listener's address has a port.
	to.OriginURL, to.OwnPolicy = siteaddr.Origin(to.DID(), "http://localhost:"+port), c.OwnDomain
	preview, err := author.NewPreview(c.source(), to, func(d *author.Draft) {
		if !known {
			dropHandoffFindings(d)
		}
		describeDraft(term.note, d)
		if d.NeedsOrigin {
			term.note("The site needs an origin, so the path sends a browser there.")
		}
	})
	if err != nil {
		return err
	}
	if !pages.HasShim() {
		term.note("Note: %s.", pages.NoShim)
	}
	term.say("%s", to.URL())
	term.say("%s", to.OriginURL)
	term.note("Previewing, first under a gateway's path and then on an origin. Reload to see your changes, and press Ctrl-C to stop.")
	server := &http.Server{Handler: preview, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports the outcome.
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
