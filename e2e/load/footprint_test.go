//go:build linux

package load_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// BenchmarkStart is the time from starting the program, with its mesh on, to
// its first page.
func BenchmarkStart(b *testing.B) {
	r := pinnedRelay(b)
	published, medians := 0, map[int]float64{}
	for b.Loop() {
		for _, sites := range []int{1000, 10_000} {
			paths := publishMany(b, r, sites-published, func(i int) files { return files{site.Index: prose(i, 32*kib)} })
			published = sites
			var times []float64
			for i := range *rounds {
				r.Stop(b)
				page, began := prose(i, 32*kib), time.Now()
				r.Process = testkit.Start(b, r.CLI.Command(b, append([]string{"serve", "--mesh-listen=/ip4/127.0.0.1/tcp/0"}, r.Args...)...))
				for shows(r.URL+paths[i], page) != nil && !r.Exited() {
					time.Sleep(time.Millisecond)
				}
				times = append(times, time.Since(began).Seconds())
			}
			r.Stop(b)
			r.Start(b)
			medians[sites] = median(times)
		}
	}
	b.ReportMetric(0, "ns/op")
	for sites, seconds := range medians {
		b.ReportMetric(seconds*1000, fmt.Sprintf("ms-with-%d", sites))
	}
}

// BenchmarkPublish compares a site of 8 MiB with one of a tenth of that, in a
// new relay and in `relayd publish`. Memory is the peak over what was held before.
func BenchmarkPublish(b *testing.B) {
	samples := map[string][]float64{}
	for b.Loop() {
		for range *rounds {
			for name, size := range map[string]int{"small": fullSite / 10, "large": fullSite} {
				record := func(measure string, value float64) { samples[name+measure] = append(samples[name+measure], value) }
				content := withFiller(files{site.Index: prose(0, kib)}, size)
				raw, r := envelope(b, did.NewKey(), 1, content), pinnedRelay(b)
				before, peak, began := r.Usage(b).Anonymous, peakMemory(r.Process), time.Now()
				testkit.Must(b, post(r.URL+"/site", raw))
				record("-relay-ms", time.Since(began).Seconds()*1000)
				record("-relay-MiB", testkit.MiB(peak()-before))

				author, text := testkit.NewUser(b), map[string]string{}
				for path, body := range content {
					text[path] = string(body)
				}
				author.Run(b, "init", "--relay", r.URL)
				command := author.Command(b, "publish", testkit.WriteFiles(b, b.TempDir(), text))
				began = time.Now()
				p := testkit.Start(b, command)
				peak = peakMemory(p)
				p.Wait(b)
				record("-command-ms", time.Since(began).Seconds()*1000)
				record("-command-MiB", testkit.MiB(peak()))
				r.Stop(b)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, measure := range []string{"-relay-ms", "-relay-MiB", "-command-ms", "-command-MiB"} {
		b.ReportMetric(median(samples["large"+measure]), "large"+measure)
		b.ReportMetric(median(samples["large"+measure])/median(samples["small"+measure]), "large/small"+measure)
	}
}

// BenchmarkBinarySize is that of the program for arm64, as scripts/build makes it.
func BenchmarkBinarySize(b *testing.B) {
	output := filepath.Join(b.TempDir(), "relayd")
	for b.Loop() {
		build := exec.Command("sh", "scripts/build", "-o", output)
		build.Dir, build.Env, build.Stderr = testkit.Root(b), append(os.Environ(), "GOOS=linux", "GOARCH=arm64"), b.Output()
		testkit.Must(b, build.Run())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(testkit.ReadFile(b, output)))/1e6, "MB")
}
