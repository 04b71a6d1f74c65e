package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"relayd/internal/agent/author"
	"relayd/internal/agent/client"
	"relayd/internal/safetext"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

type fetchCommand struct {
	Site     string `arg:"" help:"A DID, a zKey, or a site's address on a gateway."`
	Out      string `short:"o" xor:"output" help:"Save the files in this new folder. Without it they are only listed." placeholder:"DIR"`
	Envelope bool   `xor:"output" help:"Print the signed envelope itself."`
	Relay    string `key:"relay" help:"Ask this relay for a DID or zKey, and not your identity's own." placeholder:"URL"`
	jsonFlag
}

type fetchReport struct {
	DID       did.DID       `json:"did"`
	TS        float64       `json:"ts"`
	Withdrawn bool          `json:"withdrawn"`
	Files     []fetchedFile `json:"files"`
}

type fetchedFile struct {
	Path  string `json:"path"`
	Bytes int    `json:"bytes"`
}

func (c *fetchCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	v, err := c.download(ctx, agent)
	if err != nil {
		return err
	}
	signedAt := v.Version().Time().Format(time.RFC3339)
	switch {
	case c.Envelope:
		// Escapes keep it safe for a terminal, and it verifies all the same.
		_, err := fmt.Fprintln(term.Out, safetext.JSON(string(v.Bytes())))
		return err
	case c.Out != "" && v.Withdrawn():
		return fmt.Errorf("the author withdrew this site at %s, so there is nothing to save", signedAt)
	case c.Out != "":
		if err := author.Save(v, c.Out); err != nil {
			return err
		}
	}
	report := fetchReport{DID: v.DID(), TS: v.Version().TS, Withdrawn: v.Withdrawn()}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(v.Files())) {
		size := len(v.Files()[name].Body)
		report.Files = append(report.Files, fetchedFile{name, size})
		rows = append(rows, []string{humanize.IBytes(uint64(size)), name})
	}
	return c.report(term, report, func() {
		term.say("Verified: signed by %s at %s.", v.DID(), signedAt)
		switch {
		case v.Withdrawn():
			term.say("The author has withdrawn this site.")
		case c.Out != "":
			term.say("Saved %s in %s.", english.Plural(len(rows), "file", ""), safetext.Line(c.Out))
		default:
			term.table(rows)
			term.note("Add --out DIR to save the files.")
		}
	})
}

func (c *fetchCommand) download(ctx context.Context, agent *agentFlags) (*site.Verified, error) {
	address, err := client.ParseAddress(c.Site)
	if err != nil {
		return nil, err
	}
	if address.DID.IsZero() {
		return nil, fmt.Errorf("%s names no DID, so there is no signature to verify; give a DID, or an address that ends in /z6Mk…", address.URL)
	}
	typed := cmp.Or(address.Gateway, c.Relay)
	if typed == "" {
		if typed, err = agent.ownRelay(); err != nil {
			return nil, err
		}
	}
	if typed == "" {
		return nil, errors.New("there is no relay to ask; give the site's whole address or --relay URL, or choose an identity with --as NAME")
	}
	url, err := client.RelayURL(typed)
	if err != nil {
		return nil, err
	}
	return agent.baseClient().TrustedRelay(url).Site(ctx, address.DID)
}
