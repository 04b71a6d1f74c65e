package main

import (
	"context"

	"relayd/internal/relay/admin"
	"relayd/internal/relay/config"
)

type adminQuotaCommand struct {
	adminTarget
	Size config.Size `arg:"" help:"The most that its site and that site's history may take, such as 2GiB. 0 goes back to limits.site_total."`
}

func (c *adminQuotaCommand) Run(ctx context.Context, term *console) error {
	outcome := "may keep " + c.Size.String() + " here, from its next version on and as far as limits.store allows."
	if c.Size == 0 {
		outcome = "has no quota of its own."
	}
	return c.edit(ctx, term, admin.RuleEdit{Quota: new(int64(c.Size))}, outcome)
}
