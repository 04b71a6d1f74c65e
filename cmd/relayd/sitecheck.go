package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"relayd/internal/agent/author/adapt"
	"relayd/internal/safetext"
	"relayd/internal/wire/site"
)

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
