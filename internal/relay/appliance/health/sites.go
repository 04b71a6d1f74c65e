package health

import (
	"fmt"

	"relayd/internal/relay/content"
)

// Sites judges the sites that a relay keeps: those that could not take a newer
// version, and the number that lack a blob. It says nothing while all is well.
func Sites(lags []content.Lag, damaged int) Check {
	switch {
	case len(lags) > 0:
		lag, more := lags[0], ""
		if len(lags) > 1 {
			more = fmt.Sprintf(", and %d more (`relayd status --json` lists them)", len(lags)-1)
		}
		state := "is stale, since a newer version could not be taken"
		if lag.Partial {
			state = "is not all here"
		}
		return Check{"sites", Warning, fmt.Sprintf("the mirror of %s %s: %s%s", lag.DID, state, lag.Cause, more),
			"If it is too large, raise limits.store, limits.site or limits.site_total, or run `relayd admin quota DID SIZE`. " +
				"If no holder answers, it catches up by itself once one does."}
	case damaged > 0:
		return Check{"sites", Warning, fmt.Sprintf("%d with a damaged or missing file", damaged),
			"`relayd admin check` names them. Another holder in the mesh repairs a site, and so does publishing it again."}
	}
	return Check{}
}
