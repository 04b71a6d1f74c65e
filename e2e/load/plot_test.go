//go:build linux

package load_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"relayd/internal/testkit"
)

var plotFile = flag.String("plot", "", "an SVG file for BenchmarkPage to draw its rates in")

func plot(b *testing.B, measured rates) {
	if *plotFile == "" {
		return
	}
	var svg strings.Builder
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 190" font-family="sans-serif" font-size="14" fill="#222">
<rect width="640" height="190" rx="8" fill="#fff"/>
<text x="16" y="26" font-weight="bold">Requests a second for a 16 KiB page, on one core</text>
`)
	medians := map[string]float64{}
	for name, rounds := range measured {
		medians[name] = median(rounds)
	}
	most := slices.Max(slices.Collect(maps.Values(medians)))
	for i, name := range []string{nginx.name, "relayd", caddy.name, kubo.name} {
		y, width, colour := 44+34*i, 470*medians[name]/most, "#9aa3ad"
		label := humanize.Comma(int64(medians[name]/100+0.5) * 100)
		if name == "relayd" {
			colour = "#1a7f5a"
		} else if width == 0 {
			label = "missing"
		}
		fmt.Fprintf(&svg, `<text x="72" y="%d" text-anchor="end">%s</text><rect x="82" y="%d" width="%.0f" height="24" fill="%s"/>`+
			`<text x="%.0f" y="%d">%s</text>`+"\n", y+17, name, y, width, colour, 90+width, y+17, label)
	}
	testkit.Must(b, os.WriteFile(*plotFile, []byte(svg.String()+"</svg>\n"), 0o644))
}
