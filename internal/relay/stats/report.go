package stats

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"relayd/internal/wire/did"
)

// topPaths is how many pages, and how many misses, a report gives for a site.
const topPaths = 10

// A Query chooses the last Days, today included, of one site or of all.
type Query struct {
	DID  did.DID `json:"did"`
	Days int     `json:"days"`
}

// A Report has the most viewed site first.
type Report struct {
	Sites []Site `json:"sites"`
	// Faults names the days that could not be read.
	Faults []string `json:"faults"`
}

// A Site is one site's counts. Days has only those with any, oldest first.
type Site struct {
	DID       did.DID `json:"did"`
	Views     int64   `json:"views"`
	Misses    int64   `json:"misses"`
	Days      []Day   `json:"days"`
	TopPages  []Path  `json:"top_pages"`
	TopMisses []Path  `json:"top_misses"`
}

// A Day is in the relay's time zone.
type Day struct {
	Date   string `json:"date"`
	Views  int64  `json:"views"`
	Misses int64  `json:"misses"`
}

// A Path is one within a site. Its count is a lower bound if the site had more
// paths in a day than are kept.
type Path struct {
	Path  string `json:"path"`
	Count int64  `json:"count"`
}

// Read reports from the files of a relay that is stopped.
func Read(dir string, q Query) (Report, error) {
	return report(q, func(date string) (day, error) { return readDay(dir, date) })
}

// Report is [Read] with the counts that are not saved yet. It writes nothing.
func (c *Counter) Report(q Query) (Report, error) {
	today, counts := c.snapshot()
	return report(q, func(date string) (day, error) {
		if date == today {
			return counts, nil
		}
		return readDay(c.dir, date)
	})
}

func report(q Query, read func(date string) (day, error)) (r Report, _ error) {
	if q.Days < 1 || q.Days > KeptDays {
		return r, fmt.Errorf("counts are kept for %d days; ask for 1 to %d", KeptDays, KeptDays)
	}
	// Between days a site keeps more paths than it reports, and not all that
	// scanners have ever asked for.
	const keptPaths = 10 * topPaths
	sites, now := map[did.DID]Site{}, time.Now()
	for ago := q.Days - 1; ago >= 0; ago-- {
		date := dateOf(now.AddDate(0, 0, -ago))
		counts, err := read(date)
		if err != nil {
			r.Faults = append(r.Faults, err.Error())
		}
		for id, d := range counts {
			if s := sites[id]; q.DID.IsZero() || q.DID == id {
				sites[id] = Site{
					DID: id, Views: s.Views + d.Views.Total, Misses: s.Misses + d.Misses.Total,
					Days:     append(s.Days, Day{date, d.Views.Total, d.Misses.Total}),
					TopPages: top(s.TopPages, d.Views.Paths, keptPaths), TopMisses: top(s.TopMisses, d.Misses.Paths, keptPaths),
				}
			}
		}
	}
	for _, s := range sites {
		s.TopPages, s.TopMisses = top(s.TopPages, nil, topPaths), top(s.TopMisses, nil, topPaths)
		r.Sites = append(r.Sites, s)
	}
	slices.SortFunc(r.Sites, func(a, b Site) int {
		return cmp.Or(cmp.Compare(b.Views, a.Views), cmp.Compare(a.DID.String(), b.DID.String()))
	})
	return r, nil
}

// top adds more to earlier, and returns the n most counted paths.
func top(earlier []Path, more map[string]int64, n int) (paths []Path) {
	sums := map[string]int64{}
	maps.Copy(sums, more)
	for _, p := range earlier {
		sums[p.Path] += p.Count
	}
	for path, count := range sums {
		paths = append(paths, Path{path, count})
	}
	slices.SortFunc(paths, func(a, b Path) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Path, b.Path)) })
	return paths[:min(len(paths), n)]
}
