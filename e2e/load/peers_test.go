//go:build linux

package load_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"relayd/internal/pages"
	"relayd/internal/testkit"
)

// A folder is what a peer serves: one file, and over TLS its gzip form beside it.
type folder struct {
	dir, file string
	// cert and key are empty for plain HTTP.
	cert, key string
}

func newFolder(b *testing.B, file string, body []byte, compressed bool) folder {
	content := map[string]string{file: string(body)}
	if compressed {
		content[file+".gz"] = string(pages.Compress(pages.CodingGzip, body))
	}
	dir := testkit.WriteFiles(b, testkit.ShortDir(b), content)
	testkit.Must(b, os.Chmod(dir, 0o755)) // Started by root, nginx reads as nobody.
	return folder{dir: dir, file: file}
}

func (f folder) url(addr string) string {
	if f.cert != "" {
		return "https://" + addr + "/" + f.file
	}
	return "http://" + addr + "/" + f.file
}

// siteHeaders are on each of our responses. The peers are faster without them, and send none.
func siteHeaders(url string) http.Header {
	h := http.Header{}
	pages.UnderPath.SetHeaders(h, httptest.NewRequest(http.MethodGet, url, nil))
	return h
}

// A peer is another server. start returns the URL of the folder's file.
type peer struct {
	name, program string
	start         func(b *testing.B, program, addr string, f folder) string
}

var (
	nginx = peer{"nginx", "nginx", startNginx}
	caddy = peer{"caddy", "caddy", startCaddy}
	kubo  = peer{"kubo", "ipfs", startKubo}
)

// against returns a contender like ours for each peer that is installed.
func against(b *testing.B, ours contender, f folder, peers ...peer) (all []contender) {
	for _, p := range peers {
		program, err := exec.LookPath(p.program)
		if err != nil {
			b.Logf("%s is MISSING: there is no %q on PATH", p.name, p.program)
			continue
		}
		c := ours
		c.name, c.url, c.headers, c.data = p.name, p.start(b, program, testkit.FreeAddr(b), f), nil, ""
		testkit.Eventually(b, p.name+" serves the file", func() bool { return c.check() == nil })
		all = append(all, c)
	}
	return all
}

func startPinned(b *testing.B, env []string, program string, args ...string) {
	argv := slices.Concat(onCore(b, serverCore, program), args)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	testkit.Start(b, cmd)
}

func startNginx(b *testing.B, program, addr string, f folder) string {
	var server strings.Builder
	if f.cert == "" {
		fmt.Fprintf(&server, "listen %s;\n", addr)
	} else {
		// This is the cipher that Go's servers choose on a processor with AES instructions.
		fmt.Fprintf(&server, "listen %s ssl http2; ssl_certificate %s; ssl_certificate_key %s;\n", addr, f.cert, f.key)
		server.WriteString("ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;\n")
		server.WriteString("gzip_static on; gzip_vary on;\n")
	}
	prefix := testkit.WriteFiles(b, b.TempDir(), map[string]string{"nginx.conf": fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid;
		events { worker_connections 1024; }
		http {
			access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
			open_file_cache max=1000;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			types { text/html html; image/jpeg jpg; } charset utf-8;
			server { root %s; %s }
		}`, f.dir, &server)})
	startPinned(b, nil, program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr")
	return f.url(addr)
}

func startCaddy(b *testing.B, program, addr string, f folder) string {
	site := "file_server"
	if f.cert != "" {
		site = fmt.Sprintf("tls %s %s\nfile_server {\nprecompressed gzip\n}", f.cert, f.key)
	}
	home := testkit.WriteFiles(b, b.TempDir(), map[string]string{"Caddyfile": fmt.Sprintf(`{
			admin off
			auto_https off
			ocsp_stapling off
			default_bind 127.0.0.1
			servers {
				protocols h1 h2
			}
		}
		%s {
			root * %s
			%s
		}`, strings.TrimSuffix(f.url(addr), "/"+f.file), f.dir, site)})
	startPinned(b, []string{"XDG_CONFIG_HOME=" + home, "XDG_DATA_HOME=" + home}, program, "run", "--config", filepath.Join(home, "Caddyfile"))
	return f.url(addr)
}

func startKubo(b *testing.B, program, addr string, f folder) string {
	env := []string{"IPFS_PATH=" + b.TempDir(), "IPFS_TELEMETRY=off"}
	ipfs := func(args ...string) string {
		cmd := exec.Command(program, append([]string{"--offline"}, args...)...)
		cmd.Env = append(os.Environ(), env...)
		out, err := cmd.Output()
		if err != nil {
			b.Fatalf("ipfs %s: %v", args, err)
		}
		return strings.TrimSpace(string(out))
	}
	_, port, _ := net.SplitHostPort(addr)
	ipfs("init", "--profile=test") // No bootstrap nodes, no multicast.
	ipfs("config", "--bool", "AutoConf.Enabled", "false")
	ipfs("config", "Addresses.Gateway", "/ip4/127.0.0.1/tcp/"+port)
	name := ipfs("name", "publish", "--allow-offline", "--quieter", ipfs("add", "--recursive", "--quieter", f.dir))
	startPinned(b, env, program, "daemon", "--offline")
	return "http://" + addr + "/ipns/" + name + "/" + f.file
}
