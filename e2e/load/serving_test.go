//go:build linux

package load_test

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/site"
)

func pinnedRelay(b *testing.B) *testkit.Relay {
	return testkit.CLI{Argv: onCore(b, serverCore, testkit.Binary(b))}.StartRelay(b)
}

func ours(url string, body []byte) contender {
	return contender{name: "relayd", url: url, body: body, headers: siteHeaders(url), client: testkit.Client}
}

// compare reports our rate as a multiple of each peer's.
func compare(b *testing.B, rates map[string]float64, peers ...peer) {
	for _, p := range peers {
		if rate, measured := rates[p.name]; measured {
			b.ReportMetric(rates["relayd"]/rate, "x-"+p.name)
		}
	}
}

// BenchmarkPage serves a page of 16 KiB, alone and from within a site of 8 MiB.
func BenchmarkPage(b *testing.B) {
	page, r := prose(0, 16*kib), pinnedRelay(b)
	alone := ours(r.URL+publish(b, r, files{"page.html": page})+"page.html", page)
	within := ours(r.URL+publish(b, r, withFiller(files{"page.html": page}, fullSite))+"page.html", page)
	within.name = "large-site"
	peers := against(b, alone, newFolder(b, "page.html", page), nginx, caddy, kubo)
	rates := race(b, append(peers, alone, within)...)
	compare(b, rates, nginx, caddy, kubo)
	b.ReportMetric(rates[within.name]/rates[alone.name], "large/small")
	plot(b, rates)
}

// BenchmarkSecurePage serves that page over TLS 1.3, with gzip accepted. All
// servers use the certificate that the relay got from Pebble.
func BenchmarkSecurePage(b *testing.B) {
	page, r := prose(0, 16*kib), pinnedRelay(b)
	path := publish(b, r, files{"page.html": page}) + "page.html"
	url, client := secure(b, r)
	c := ours(url+path, page)
	c.gzip, c.client = true, client
	f := newFolder(b, "page.html", page)
	certs, _ := filepath.Glob(filepath.Join(r.Data, "tls", "certificates", "*", "*", "*.crt"))
	f.cert, f.key = certs[0], strings.TrimSuffix(certs[0], ".crt")+".key"
	compare(b, race(b, append(against(b, c, f, nginx, caddy), c)...), nginx, caddy)
}

// BenchmarkLargeFile serves 1 MiB, so requests a second are MiB a second.
func BenchmarkLargeFile(b *testing.B) {
	photo, r := noise(mib), pinnedRelay(b)
	c := ours(r.URL+publish(b, r, files{"photo.jpg": photo})+"photo.jpg", photo)
	compare(b, race(b, append(against(b, c, newFolder(b, "photo.jpg", photo), nginx, caddy), c)...), nginx, caddy)
}

// BenchmarkManySites spreads requests over 10,000 sites of 32 KiB, as Zipf's
// law with s = 1 has it, and compares that with asking for one of them.
func BenchmarkManySites(b *testing.B) {
	r := pinnedRelay(b)
	paths := publishMany(b, r, 10_000, func(i int) files { return files{site.Index: prose(i, 32*kib)} })
	r.Stop(b) // What publishing took is not what serving takes.
	r.Start(b)
	peak := peakMemory(r.Process)
	inParallel(b, len(paths), 4, func(i int) error { return shows(r.URL+paths[i], prose(i, 32*kib)) })

	lists := testkit.WriteFiles(b, b.TempDir(), map[string]string{
		"one": strings.Repeat(paths[0]+"\n", zipfDraws), "zipf": strings.Join(zipf(paths), "\n"),
	})
	var contenders []contender
	for _, suffix := range []string{"", "-gzip"} {
		for _, list := range []string{"one", "zipf"} {
			c := ours(r.URL+paths[0], prose(0, 32*kib))
			c.name, c.paths, c.gzip = list+suffix, filepath.Join(lists, list), suffix != ""
			contenders = append(contenders, c)
		}
	}
	rates := race(b, contenders...)
	b.ReportMetric(rates["zipf"]/rates["one"], "zipf/one")
	b.ReportMetric(rates["zipf-gzip"]/rates["one-gzip"], "zipf/one-gzip")
	b.ReportMetric(testkit.MiB(peak()), "anonymous-MiB")
}

const zipfDraws = 200_000

// zipf draws the k-th path with a chance in proportion to 1/k. The standard
// library's generator needs s > 1.
func zipf(paths []string) (drawn []string) {
	cumulative, total := make([]float64, len(paths)), 0.0
	for k := range paths {
		total += 1 / float64(k+1)
		cumulative[k] = total
	}
	random := rand.New(rand.NewPCG(3, 3))
	for range zipfDraws {
		k, _ := slices.BinarySearch(cumulative, random.Float64()*total)
		drawn = append(drawn, paths[k])
	}
	return drawn
}
