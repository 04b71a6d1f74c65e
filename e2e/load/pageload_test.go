//go:build linux

package load_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"image"
	"image/jpeg"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"relayd/internal/pages"
	"relayd/internal/testkit"
	"relayd/internal/testkit/acmetest"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

const relayDomain, sitesDomain = "relay.test", "sites.test"

// BenchmarkSlowLink is the time until Chromium has loaded the front page of a
// MkDocs site over HTTP/2, on a link of 10 Mbit/s with a round trip of 40 ms.
func BenchmarkSlowLink(b *testing.B) {
	server, reader := newSlowLink(b)
	dir, r := mkdocsSite(b), testkit.StartRelay(b)
	plain := publishFolder(b, r, dir)
	testkit.WriteFiles(b, dir, map[string]string{pages.HeadersFile: "/*\n  Cache-Control: max-age=600\n"})
	cached := publishFolder(b, r, dir)
	hosts := []string{siteaddr.Host(plain, sitesDomain), siteaddr.Host(cached, sitesDomain), relayDomain}
	port := moveToLink(b, r, server, hosts)
	startNginxOnLink(b, server, dir, certificateOf(b, r, hosts[0]))

	addresses := []struct{ name, url string }{
		{"origin", "https://" + hosts[0] + ":" + port + "/"},
		{"nginx", "https://" + hosts[0] + ":" + nginxPort + "/"},
		{"path", "https://" + relayDomain + ":" + port + siteaddr.Path(plain) + "/"},
		{"nginx-sandbox", "https://" + hosts[0] + ":" + nginxSandboxPort + "/"},
		{"origin-max-age", "https://" + hosts[1] + ":" + port + "/"},
		{"nginx-no-headers", "https://" + hosts[0] + ":" + nginxNoHeadersPort + "/"},
	}
	var keys []string
	for _, host := range hosts {
		keys = append(keys, certificateOf(b, r, host).keyHash(b))
	}
	browser := openChromium(b, reader, keys)
	for _, a := range addresses {
		browser.visitTwice(a.url) // The relay compresses each file at its first request.
	}
	times, sizes := map[string][]float64{}, map[string][]float64{}
	for b.Loop() {
		for round := range *rounds {
			for turn := range addresses {
				a := addresses[(round+turn)%len(addresses)]
				for i, load := range browser.visitTwice(a.url) {
					name := []string{"first-", "repeat-"}[i] + a.name
					times[name], sizes[name] = append(times[name], load.Milliseconds), append(sizes[name], float64(load.bytes)/kib)
					if round == 0 {
						b.Logf("%s: each file's status and bytes, and when it was asked for, began and ended:\n%s", name, load.Files)
					}
				}
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, visit := range []string{"first-", "repeat-"} {
		for _, a := range addresses {
			name := visit + a.name
			b.Logf("%-24s %4.0f ms, %3.0f KiB; %.0f", name, median(times[name]), median(sizes[name]), times[name])
		}
		for _, pair := range [][2]string{{"origin", "nginx"}, {"path", "nginx"}, {"path", "nginx-sandbox"}, {"origin", "nginx-no-headers"}, {"origin-max-age", "nginx-no-headers"}} {
			b.ReportMetric(median(times[visit+pair[0]])/median(times[visit+pair[1]]), visit+pair[0]+"/"+pair[1])
		}
	}
}

// mkdocsSite builds twenty pages in MkDocs' own theme. The front page has a photo.
func mkdocsSite(b *testing.B) (dir string) {
	var photo bytes.Buffer
	picture := &image.Gray{Pix: noise(480 * 320), Stride: 480, Rect: image.Rect(0, 0, 480, 320)}
	testkit.Must(b, jpeg.Encode(&photo, picture, &jpeg.Options{Quality: 30}))
	text := func(seed int) string {
		_, words, _ := strings.Cut(string(prose(seed, 8*kib)), "<p>")
		return words
	}
	source := map[string]string{
		// The theme would otherwise load its code colouring from another host.
		"mkdocs.yml":     "site_name: Harbour\ntheme: {name: mkdocs, highlightjs: false}\n",
		"docs/index.md":  "# Welcome\n\n![Photo](photo.jpg)\n\n" + text(0),
		"docs/photo.jpg": photo.String(),
	}
	for i := 1; i < 20; i++ {
		source[fmt.Sprintf("docs/guide/%d.md", i)] = text(i)
	}
	dir = testkit.ShortDir(b)
	build := exec.Command(testkit.Need(b, "mkdocs"), "build", "--site-dir", dir)
	build.Dir = testkit.WriteFiles(b, b.TempDir(), source)
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("mkdocs: %v\n%s", err, out)
	}
	return dir
}

func publishFolder(b *testing.B, r *testkit.Relay, dir string) did.DID {
	var published api.Published
	author := testkit.NewUser(b)
	author.Run(b, "init", "--relay", r.URL)
	author.JSON(b, &published, "publish", dir)
	return published.DID
}

// moveToLink has the relay get certificates for hosts from Pebble, on loopback,
// and then starts it again at the server's end. It returns the port of HTTPS.
func moveToLink(b *testing.B, r *testkit.Relay, server *linkEnd, hosts []string) (port string) {
	addr := testkit.FreeAddr(b)
	ca := acmetest.Start(b, hostOf(r), addr, 90*24*time.Hour)
	r.Stop(b)
	r.Args = append(r.Args, "--domain", relayDomain, "--sites-domain", sitesDomain, "--publish", "open", "--trust-clock",
		"--tls-ca", ca.Directory, "--tls-ca-roots", ca.RootsFile, "--tls-listen", addr)
	r.Start(b)
	for _, host := range hosts {
		testkit.Eventually(b, host+" has its certificate", func() bool {
			resp, err := ca.Client(addr).Get("https://" + host)
			return err == nil && resp.Body.Close() == nil
		})
	}
	r.Stop(b)
	_, port, _ = net.SplitHostPort(addr)
	r.Args[len(r.Args)-1], r.CLI.Argv = serverIP+":"+port, server.argv(b, testkit.Binary(b))
	r.Start(b)
	return port
}

// A storedCertificate is the path of one that the relay holds, without ".crt" or ".key".
type storedCertificate string

func certificateOf(b *testing.B, r *testkit.Relay, host string) storedCertificate {
	found, _ := filepath.Glob(filepath.Join(r.Data, "tls", "certificates", "*", host))
	if len(found) != 1 {
		b.Fatalf("the certificates of %s are %q", host, found)
	}
	return storedCertificate(filepath.Join(found[0], host))
}

// keyHash names the certificate's key as Chromium's flags do.
func (c storedCertificate) keyHash(b *testing.B) string {
	pair, err := tls.LoadX509KeyPair(string(c)+".crt", string(c)+".key")
	testkit.Must(b, err)
	sum := sha256.Sum256(pair.Leaf.RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// startNginxOnLink serves dir three times: with the headers of an origin, with
// those of a path, and with none. In the last case a browser guesses from a file's
// age how long it may keep it, so the files are made a week old.
func startNginxOnLink(b *testing.B, server *linkEnd, dir string, cert storedCertificate) {
	weekAgo := time.Now().AddDate(0, 0, -7)
	testkit.Must(b, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		body := testkit.ReadFile(b, path)
		if packed := gzipBest(body); len(packed) < len(body) {
			testkit.Must(b, os.WriteFile(path+".gz", packed, 0o644))
			testkit.Must(b, os.Chtimes(path+".gz", weekAgo, weekAgo))
		}
		return os.Chtimes(path, weekAgo, weekAgo)
	}))
	var servers strings.Builder
	for port, headers := range map[string]func(http.Header, *http.Request){
		nginxPort: pages.OnOrigin.SetHeaders, nginxSandboxPort: pages.UnderPath.SetHeaders, nginxNoHeadersPort: func(http.Header, *http.Request) {},
	} {
		h := http.Header{}
		headers(h, httptest.NewRequest(http.MethodGet, "https://"+filepath.Base(string(cert))+":"+port+"/", nil))
		fmt.Fprintf(&servers, "server { listen %s:%s ssl http2;\n", serverIP, port)
		for name, values := range h {
			fmt.Fprintf(&servers, "add_header %s %q;\n", name, values[0])
		}
		servers.WriteString("}\n")
	}
	prefix := testkit.WriteFiles(b, b.TempDir(), map[string]string{"nginx.conf": fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid;
		events {}
		http {
			access_log off; sendfile on; tcp_nopush on; open_file_cache max=1000; gzip_static on; gzip_vary on;
			ssl_protocols TLSv1.3; ssl_buffer_size 4k; ssl_certificate %[1]s.crt; ssl_certificate_key %[1]s.key;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			types { text/html html; text/css css; text/javascript js; application/json json; image/jpeg jpg; font/woff2 woff2; }
			root %[2]s;
			%[3]s
		}`, cert, dir, &servers)})
	argv := server.argv(b, testkit.Need(b, "nginx"), "-p", prefix, "-c", "nginx.conf", "-e", "stderr")
	testkit.Start(b, exec.Command(argv[0], argv[1:]...))
	testkit.Eventually(b, "nginx listens", func() bool {
		_, err := os.Stat(filepath.Join(prefix, "nginx.pid"))
		return err == nil
	})
}

// These are in the server's own namespace, and below those that the relay is given.
const nginxPort, nginxSandboxPort, nginxNoHeadersPort = "443", "444", "445"

func gzipBest(body []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
	_, _ = w.Write(body)                                       // A bytes.Buffer does not fail.
	_ = w.Close()
	return packed.Bytes()
}

// A chromium runs at the reader's end of the link.
type chromium struct {
	b   *testing.B
	ctx context.Context
	end *linkEnd
}

// openChromium trusts the certificates with those keys. If it only ignored their
// errors, it would cache nothing.
func openChromium(b *testing.B, end *linkEnd, keyHashes []string) chromium {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testkit.Need(b, "chromium", "chromium-browser", "google-chrome")),
		chromedp.UserDataDir(testkit.ShortDir(b)), chromedp.StartTimeout(90 * time.Second),
		chromedp.Flag("host-resolver-rules", "MAP *.test "+serverIP+", MAP * ~NOTFOUND"),
		chromedp.Flag("ignore-certificate-errors-spki-list", strings.Join(keyHashes, ",")),
		// Each of these would start a renderer beside the one that is timed.
		chromedp.Flag("disable-features", "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI"),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			cmd.Args = end.argv(b, cmd.Args...)
			cmd.Path, cmd.SysProcAttr = cmd.Args[0], &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		}),
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "no-first-run", "no-proxy-server", "disable-background-networking", "disable-component-update",
		"enable-benchmarking", "enable-net-benchmarking",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	b.Cleanup(cancel)
	ctx, _ = chromedp.NewContext(ctx, chromedp.WithLogf(func(string, ...any) {}))
	b.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // The allocator kills what is left.
	testkit.Must(b, chromedp.Do(ctx))
	return chromium{b, ctx, end}
}

// A pageLoad is one visit, as the page's own clock saw it.
type pageLoad struct {
	// Milliseconds run from the start of the navigation to the load event.
	Milliseconds float64 `json:"milliseconds"`
	// FirstByte comes after three round trips on a new connection: TCP's, TLS's and the request's.
	FirstByte float64 `json:"firstByte"`
	FromCache bool    `json:"fromCache"`
	Protocol  string  `json:"protocol"`
	// Whole says that the styles, the scripts and the photo all took effect.
	Whole bool   `json:"whole"`
	Files string `json:"files"`
	bytes int64
}

const readPageLoad = `(() => {
	const [page] = performance.getEntriesByType("navigation");
	return {
		milliseconds: page.loadEventStart, firstByte: page.responseStart,
		fromCache: page.transferSize === 0, protocol: page.nextHopProtocol,
		whole: getComputedStyle(document.querySelector(".navbar")).display === "flex" &&
			typeof jQuery.fn.modal === "function" && document.querySelector("img[alt=Photo]").naturalWidth === 480,
		files: [page, ...performance.getEntriesByType("resource")].map((r) =>
			[r.name.split("/").pop(), r.responseStatus, r.transferSize, r.startTime.toFixed(), r.responseStart.toFixed(), r.responseEnd.toFixed()].join(" ")).join("\n"),
	};
})()`

// visitTwice loads a page with an empty cache, and then again in a new tab that
// has that cache but no open connection.
func (c chromium) visitTwice(url string) []pageLoad {
	profile, discard := chromedp.NewContext(c.ctx, chromedp.WithNewBrowserContext())
	defer discard()
	testkit.Must(c.b, chromedp.Do(profile))
	first := c.visit(profile, url)
	if first.FromCache {
		c.b.Fatalf("the first visit to %s came from the cache", url)
	}
	return []pageLoad{first, c.visit(profile, url)}
}

func (c chromium) visit(profile context.Context, url string) pageLoad {
	tab, closeTab := chromedp.NewContext(profile)
	defer closeTab()
	testkit.Must(c.b, chromedp.Do(tab, chromedp.Evaluate[chromedp.Void]("chrome.benchmarking.closeConnections()")))
	c.waitUntilQuiet()
	before := c.end.received.Load()
	testkit.Must(c.b, chromedp.Do(tab, chromedp.Navigate(url)))
	c.waitUntilQuiet() // The theme fetches its search index after the load event.
	load, err := chromedp.Run(tab, chromedp.Evaluate[pageLoad](readPageLoad))
	testkit.Must(c.b, err)
	load.bytes = c.end.received.Load() - before
	newConnection := load.Protocol == "h2" && load.FirstByte > 2.5*linkRoundTrip.Seconds()*1000
	if !load.Whole || !newConnection && !load.FromCache {
		c.b.Fatalf("%s did not load whole, over a new HTTP/2 connection on the link: %+v", url, load)
	}
	return load
}

func (c chromium) waitUntilQuiet() {
	for before := int64(-1); before != c.end.received.Load(); time.Sleep(5 * linkRoundTrip) {
		before = c.end.received.Load()
	}
}
