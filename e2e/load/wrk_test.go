//go:build linux

package load_test

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"relayd/internal/testkit"
)

var (
	rounds  = flag.Int("rounds", 5, "how often a benchmark measures each server")
	seconds = flag.Int("seconds", 4, "how long each measurement lasts")
)

// onCore is the start of a command line that keeps a program on one core.
func onCore(t testing.TB, core int, program string) []string {
	if runtime.NumCPU() < 2 {
		testkit.Missing(t, "a second core")
	}
	return []string{testkit.Need(t, "taskset"), "--cpu-list", strconv.Itoa(core), program}
}

const serverCore, loadCore = 0, 1

// A contender is one URL under load.
type contender struct {
	name, url string
	// paths, if set, is a file of the paths to ask for. url is then the one that is checked.
	paths string
	body  []byte
	gzip  bool
	// streams, if set, is how many HTTP/2 requests each connection has open.
	streams int
	// headers must be in each response.
	headers http.Header
	client  *http.Client
	// data is a relay's data folder, and empty for a peer.
	data string
}

// check makes one request, and compares the whole response.
func (c contender) check() error {
	req, err := http.NewRequest(http.MethodGet, c.url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept-Encoding", c.encoding())
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	sent, err := io.ReadAll(resp.Body)
	body := sent
	if c.gzip && err == nil {
		var expanded io.Reader
		if expanded, err = gzip.NewReader(bytes.NewReader(sent)); err == nil {
			body, err = io.ReadAll(expanded)
		}
	}
	if err != nil || resp.StatusCode != http.StatusOK || !bytes.Equal(body, c.body) {
		return fmt.Errorf("%s gave the wrong body, with status %d: %w", c.name, resp.StatusCode, err)
	}
	for name, want := range c.headers {
		if got := resp.Header[name]; !slices.Equal(got, want) {
			return fmt.Errorf("%s sent %s: %q, want %q", c.name, name, got, want)
		}
	}
	return nil
}

func (c contender) encoding() string {
	if c.gzip {
		return "gzip"
	}
	return "identity"
}

// connections is how many the load keeps open.
const connections = 32

var (
	wrkRate      = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)
	wrkTransfer  = regexp.MustCompile(`Transfer/sec:\s+([\d.]+[KMG])B`)
	wrkErrors    = regexp.MustCompile(`Non-2xx|Socket errors`)
	h2loadRate   = regexp.MustCompile(`(?s)Application protocol: h2\n.*finished in \S+, ([\d.]+) req/s`)
	h2loadErrors = regexp.MustCompile(`[1-9]\d* (failed|errored|timeout|3xx|4xx|5xx)`)
)

// rate is the requests a second that wrk or h2load gets. Any error fails it, as
// does a wrong answer to the whole response that is checked meanwhile.
func (c contender) rate(b *testing.B, seconds int) float64 {
	checked := make(chan error, 1)
	time.AfterFunc(time.Duration(seconds)*time.Second/2, func() { checked <- c.check() })
	defer func() { testkit.Must(b, <-checked) }()
	// Both programs take these.
	args := []string{"--threads=1", fmt.Sprintf("--duration=%ds", seconds), "--header=Accept-Encoding: " + c.encoding()}
	run := func(program string, result, failure *regexp.Regexp, more ...string) string {
		argv := slices.Concat(onCore(b, loadCore, testkit.Need(b, program)), args, more)
		out, err := exec.CommandContext(b.Context(), argv[0], argv[1:]...).CombinedOutput()
		found := result.FindSubmatch(out)
		if err != nil || found == nil || failure.Match(out) {
			b.Fatalf("%s against %s: %v\n%s", program, c.name, err, out)
		}
		return string(found[1])
	}
	var printed string
	switch wrk := []string{fmt.Sprintf("--connections=%d", connections), "--timeout=60s", c.url}; {
	case c.streams > 0:
		printed = run("h2load", h2loadRate, h2loadErrors, fmt.Sprintf("--clients=%d", connections), fmt.Sprintf("--max-concurrent-streams=%d", c.streams), c.url)
	case c.paths != "":
		printed = run("wrk", wrkRate, wrkErrors, append(wrk, "--script=testdata/paths.lua", "--", c.paths)...)
	case len(c.body) > mib: // Few of these end within a round, so their bytes are counted.
		perSecond, err := humanize.ParseBytes(run("wrk", wrkTransfer, wrkErrors, wrk...) + "iB")
		testkit.Must(b, err)
		return float64(perSecond) / float64(len(c.body))
	default:
		printed = run("wrk", wrkRate, wrkErrors, wrk...)
	}
	rate, err := strconv.ParseFloat(printed, 64)
	testkit.Must(b, err)
	return rate
}

// rates has each contender's requests a second in each round.
type rates map[string][]float64

// race measures the contenders in interleaved rounds, after one to warm up.
func race(b *testing.B, contenders ...contender) rates {
	measured := rates{}
	for _, c := range contenders {
		c.rate(b, 1)
	}
	for b.Loop() {
		for range *rounds {
			for _, c := range contenders {
				measured[c.name] = append(measured[c.name], c.rate(b, *seconds))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range contenders {
		b.ReportMetric(median(measured[c.name]), c.name+"-req/s")
		b.Logf("%-12s %.0f", c.name, measured[c.name])
		c.profile(b)
	}
	return measured
}

// ratio reports one contender's rate as a multiple of another's in the same
// round: the median, and in the log the range.
func (r rates) ratio(b *testing.B, name, other string) {
	var ratios []float64
	for round, rate := range r[other] {
		ratios = append(ratios, r[name][round]/rate)
	}
	if len(ratios) > 0 {
		b.ReportMetric(median(ratios), name+"/"+other)
		b.Logf("%s/%s: %.2f, from %.2f to %.2f", name, other, median(ratios), slices.Min(ratios), slices.Max(ratios))
	}
}
