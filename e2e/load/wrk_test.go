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
	// headers must be in each response.
	headers http.Header
	client  *http.Client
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

var (
	wrkRate   = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)
	wrkErrors = regexp.MustCompile(`Non-2xx|Socket errors`)
)

// rate is the requests a second that wrk gets. Any error fails it, as does a
// wrong answer to one of the whole responses that are checked meanwhile.
func (c contender) rate(b *testing.B, seconds int) float64 {
	argv := append(onCore(b, loadCore, testkit.Need(b, "wrk")),
		"--threads=1", "--connections=64", "--timeout=10s", fmt.Sprintf("--duration=%ds", seconds),
		"--header=Accept-Encoding: "+c.encoding())
	if argv = append(argv, c.url); c.paths != "" {
		argv = append(argv, "--script=testdata/paths.lua", "--", c.paths)
	}
	checked := make(chan error, 1)
	time.AfterFunc(time.Duration(seconds)*time.Second/2, func() { checked <- c.check() })
	out, err := exec.CommandContext(b.Context(), argv[0], argv[1:]...).CombinedOutput()
	testkit.Must(b, <-checked)
	found := wrkRate.FindSubmatch(out)
	if err != nil || found == nil || wrkErrors.Match(out) {
		b.Fatalf("wrk against %s: %v\n%s", c.name, err, out)
	}
	rate, err := strconv.ParseFloat(string(found[1]), 64)
	testkit.Must(b, err)
	return rate
}

// race measures the contenders in interleaved rounds, after one to warm up,
// and reports and returns the median rate of each.
func race(b *testing.B, contenders ...contender) map[string]float64 {
	samples, medians := map[string][]float64{}, map[string]float64{}
	for _, c := range contenders {
		c.rate(b, 1)
	}
	for b.Loop() {
		for range *rounds {
			for _, c := range contenders {
				samples[c.name] = append(samples[c.name], c.rate(b, *seconds))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range contenders {
		medians[c.name] = median(samples[c.name])
		b.ReportMetric(medians[c.name], c.name+"-req/s")
		b.Logf("%-12s %.0f", c.name, samples[c.name])
	}
	return medians
}
