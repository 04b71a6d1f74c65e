//go:build linux

package browsertest

import (
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"relayd/internal/testkit"
)

// startProxy returns the address of a proxy that takes names under .localhost
// and .test to loopback, and refuses all else that a browser asks for by itself.
func startProxy(t testing.TB) string {
	forward := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Host = net.JoinHostPort("127.0.0.1", r.In.URL.Port()) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := r.URL.Hostname()
		if r.URL.Scheme == "http" && r.URL.Port() != "" && (strings.HasSuffix(host, ".localhost") || strings.HasSuffix(host, ".test")) {
			forward.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// startGroup starts a program with the profile as its home. stop ends it and all its children.
func (b *Browser) startGroup(env []string, program string, args ...string) (p *testkit.Process, stop func()) {
	b.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.profile, "TMPDIR=" + b.profile, "LANG=C.UTF-8"}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p = testkit.Start(b.t, cmd)
	stopped := false
	stop = func() {
		if !stopped {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // They may have ended already.
		}
		stopped = true
	}
	b.t.Cleanup(stop)
	return p, stop
}

func freePort(t testing.TB) (addr, port string) {
	addr = testkit.FreeAddr(t)
	_, port, _ = net.SplitHostPort(addr)
	return addr, port
}

func startChromium(b *Browser) driver {
	b.t.Helper()
	program, chromedriver := testkit.Need(b.t, "chromium", "chromium-browser", "google-chrome"), testkit.Need(b.t, "chromedriver")
	addr, port := freePort(b.t)
	_, stop := b.startGroup(nil, chromedriver, "--port="+port)
	args := []string{
		"--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars", "--disable-background-networking", "--disable-component-update",
		"--proxy-server=" + b.proxy, "--user-data-dir=" + filepath.Join(b.profile, "chromium"),
	}
	if b.Options.Dark {
		args = append(args, "--force-dark-mode")
	}
	return newHTTPDriver(b.t, addr, params{"goog:chromeOptions": params{"binary": program, "args": args}}, stop)
}

func startFirefox(b *Browser) driver {
	b.t.Helper()
	program := testkit.Need(b.t, "firefox-esr", "firefox")
	addr, port := freePort(b.t)
	_, proxyPort, _ := net.SplitHostPort(b.proxy)
	var prefs strings.Builder
	for name, value := range map[string]string{
		"marionette.port": port, "network.proxy.type": "1", "network.proxy.failover_direct": "false", "network.proxy.allow_bypass": "false",
		"network.proxy.http": `"127.0.0.1"`, "network.proxy.http_port": proxyPort, "network.proxy.ssl": `"127.0.0.1"`, "network.proxy.ssl_port": proxyPort,
		"network.dns.disablePrefetch": "true", "network.trr.mode": "5", "dom.security.https_first": "false",
		"network.captive-portal-service.enabled": "false", "network.connectivity-service.enabled": "false", "dom.ipc.processPrelaunch.enabled": "false",
		"layout.css.prefers-color-scheme.content-override": map[bool]string{true: "0", false: "1"}[b.Options.Dark],
	} {
		fmt.Fprintf(&prefs, "user_pref(%q, %s);\n", name, value)
	}
	profile := testkit.WriteFiles(b.t, filepath.Join(b.profile, "firefox"), map[string]string{"user.js": prefs.String()})
	firefox, _ := b.startGroup([]string{"MOZ_DISABLE_NONLOCAL_CONNECTIONS=1"}, program, "--headless", "--marionette", "--no-remote", "--profile", profile)
	return newMarionette(b.t, addr, firefox)
}

//go:embed webkit.py
var webKitBrowser string

func startWebKit(b *Browser) driver {
	b.t.Helper()
	const python = "/usr/bin/python3"
	webDriver, xvfb := testkit.Need(b.t, "WebKitWebDriver"), testkit.Need(b.t, "Xvfb")
	if exec.Command(python, "-c", `import gi; gi.require_version("WebKit2", "4.1")`).Run() != nil {
		testkit.Missing(b.t, "python3-gi with gir1.2-webkit2-4.1")
	}
	server, stopServer := b.startGroup(nil, xvfb, "-displayfd", "1", "-screen", "0", "1280x1024x24", "-nolisten", "tcp", "-nolock")
	var display string
	testkit.Eventually(b.t, "Xvfb has a display", func() bool {
		display = regexp.MustCompile(`(?m)^\d+\n`).FindString(server.Log())
		return display != ""
	})
	env := []string{"DISPLAY=:" + strings.TrimSpace(display), "NO_AT_BRIDGE=1", "GSETTINGS_BACKEND=memory"}
	if b.Options.Dark {
		env = append(env, "GTK_THEME=Adwaita:dark")
	}
	addr, port := freePort(b.t)
	_, stop := b.startGroup(env, webDriver, "--port="+port)
	options := params{"binary": python, "args": []string{"-c", webKitBrowser, filepath.Join(b.profile, "webkit"), "http://" + b.proxy}}
	return newHTTPDriver(b.t, addr, params{"webkitgtk:browserOptions": options}, func() {
		stop()
		stopServer()
	})
}
