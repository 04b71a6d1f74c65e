package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/browser"
	"relayd/internal/agent/visit"
)

const (
	contactTool = "contact_on_muretai"
	question    = "Do you have rye today?"
)

// Walk takes the visitor from the shop's page to its handoff.
// With no Chromium it leaves out the page's tools, and says so.
func (d *Demo) Walk(ctx context.Context) (err error) {
	say, site := d.options.Say, d.DID.String()
	v := visit.New(visit.Options{
		Client: d.client, Browser: d.options.Browser,
		Relays: func() (string, []string, error) { return visit.RelaysOf(d.visitor) },
	})
	defer func() { err = errors.Join(err, v.Close()) }()

	var reading visit.Reading
	if err := until(ctx, "the visitor's relay finds the site and its card", func() (_ bool, err error) {
		reading, err = v.Read(ctx, site, "", 1)
		return reading.Agent != nil, err
	}); err != nil {
		return err
	}
	say("\nThe visitor's agent, through its own relay:")
	say("  reads     %q, %d files, signed by %s", reading.Title, reading.FileCount, reading.DID)

	listing, err := v.Tools(ctx, site)
	if errors.Is(err, browser.ErrNoChromium) {
		say("  skipped   listing the page's tools, calling one and checking its handoff:\n            %v", err)
		return nil
	}
	if err != nil {
		return err
	}
	var names []string
	for _, tool := range listing.Tools {
		names = append(names, tool.Name)
	}
	say("  lists     the page's tools, in a Chromium with no network: %s", strings.Join(names, ", "))

	outcome, err := v.Call(ctx, site, contactTool, jsontext.Value(`{"message":"`+question+`"}`))
	if err != nil {
		return err
	}
	h := outcome.Handoff
	if h == nil || h.Status != visit.Verified {
		return fmt.Errorf("%s gave no verified handoff:\n%s", contactTool, outcome.Describe(strings.TrimSpace))
	}
	say("  calls     %s, whose handoff is %s: it is to the DID that signed the page", contactTool, h.Status)
	return nil
}
