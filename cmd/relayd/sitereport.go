package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"relayd/internal/agent/author"
	"relayd/internal/agent/author/adapt"
	"relayd/internal/safetext"
)

// A draftReport is the JSON of what was noticed about a site.
type draftReport struct {
	Files     int             `json:"files"`
	Bytes     int64           `json:"bytes"`
	Base      string          `json:"base,omitempty"`
	Tools     []adapt.Tool    `json:"tools"`
	Findings  []adapt.Finding `json:"findings"`
	Unlisted  int             `json:"unlisted_findings,omitzero"`
	LeftOut   []string        `json:"left_out"`
	Unmatched []string        `json:"unmatched_excludes"`
}

func reportOfDraft(d *author.Draft) draftReport {
	return draftReport{len(d.Listing.Files), d.Bytes, d.Base.String(), d.Tools, d.Findings, d.Unlisted, d.LeftOut, d.Unmatched}
}

// dropHandoffFindings is for a draft whose author is not known.
func dropHandoffFindings(d *author.Draft) (dropped bool) {
	before := len(d.Findings)
	d.Findings = slices.DeleteFunc(d.Findings, func(f adapt.Finding) bool { return f.Kind == adapt.Handoff })
	return len(d.Findings) < before
}

func sizeOfDraft(d *author.Draft) string {
	return english.Plural(len(d.Listing.Files), "file", "") + ", " + humanize.IBytes(uint64(d.Bytes))
}

// describeDraft prints what was left out and what was found. A theme repeats one
// problem on every page, so only the first few places of each are printed.
func describeDraft(print func(string, ...any), d *author.Draft) {
	const most = 3
	if n := len(d.LeftOut); n > 0 {
		names := slices.Clone(d.LeftOut[:min(n, most)])
		if n > most {
			names = append(names, fmt.Sprintf("%d more", n-most))
		}
		print("Left out, as hidden or not ordinary files: %s.", safetext.Line(english.WordSeries(names, "and")))
	}
	for _, pattern := range d.Unmatched {
		print("--exclude %q left nothing out.", pattern)
	}
	if !d.Base.IsZero() && d.Base.String() != "/" {
		print("Links under %s count as the site's own; --base changes that.", safetext.Line(d.Base.String()))
	}
	seen, repeats := map[string]int{}, 0
	for _, f := range d.Findings {
		if seen[f.Problem]++; seen[f.Problem] > most {
			repeats++
			continue
		}
		print("%s", safetext.Line(fmt.Sprintf("%s:%d: %s; %s", f.File, f.Line, f.Problem, f.Remedy)))
	}
	if repeats > 0 {
		print("The same problems are in %s; `relayd site check --json` lists them.", english.Plural(repeats, "more place", ""))
	}
	if d.Unlisted > 0 {
		print("%d more are not listed; fix these, and check again.", d.Unlisted)
	}
}
