package testkit

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/wire/api"
)

// A Process is a program that runs until it is stopped or the test ends.
type Process struct {
	Cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start starts cmd, collecting its output, which a failed test prints.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	Must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.Kill(); strings.Contains(p.Log(), "WARNING: DATA RACE") {
			t.Errorf("%s had a data race:\n%s", strings.Join(cmd.Args, " "), p.Log())
		} else if text := p.Log(); t.Failed() && text != "" {
			t.Logf("%s:\n%s", strings.Join(cmd.Args, " "), text[max(0, len(text)-4000):])
		}
	})
	return p
}

// Log is all that the process has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// WaitFor waits until the process prints text.
func (p *Process) WaitFor(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the log says "+text, func() bool {
		exited := p.Exited()
		found := strings.Contains(p.Log(), text)
		if exited && !found {
			t.Fatalf("the process exited before it printed %q", text)
		}
		return found
	})
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

// Stop asks for a graceful end, and requires one.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	Must(t, p.Cmd.Process.Signal(syscall.SIGTERM))
	p.Wait(t)
}

// Wait requires the process to end, with success.
func (p *Process) Wait(t testing.TB) {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitLimit):
		t.Fatal("gave up waiting until the process exits")
	}
	if !p.Cmd.ProcessState.Success() {
		t.Fatalf("the process ended with %s", p.Cmd.ProcessState)
	}
}

// A Relay is `relayd serve` on loopback, with a data folder of its own.
type Relay struct {
	*Process
	CLI       CLI
	URL, Data string
	// Args follow "serve" at each start.
	Args []string
}

// StartRelay starts the host's binary with extra flags and no rate limit.
func StartRelay(t testing.TB, flags ...string) *Relay { return CLI{}.StartRelay(t, flags...) }

// StartRelay starts a relay with this CLI's binary and environment.
func (c CLI) StartRelay(t testing.TB, flags ...string) *Relay {
	t.Helper()
	addr := FreeAddr(t)
	r := &Relay{CLI: c, URL: "http://" + addr, Data: ShortDir(t)}
	r.Args = slices.Concat([]string{"--data", r.Data, "--listen", addr, "--rate-limit", "0"}, flags)
	r.Start(t)
	return r
}

// Start starts the relay again, after Stop or Kill, and waits until it serves.
func (r *Relay) Start(t testing.TB) {
	t.Helper()
	r.Process = Start(t, r.CLI.Command(t, append([]string{"serve"}, r.Args...)...))
	r.WaitFor(t, "relay is serving")
}

// Run runs an operator's command, such as "admin", "sites", on this relay.
func (r *Relay) Run(t testing.TB, args ...string) string {
	t.Helper()
	return r.CLI.Run(t, slices.Concat(args, []string{"--data", r.Data})...)
}

// Info asks the relay for its /info.
func (r *Relay) Info(t testing.TB) (info api.Info) {
	t.Helper()
	Must(t, json.Unmarshal([]byte(Get(t, r.URL+"/info").Want(t, http.StatusOK).Body), &info))
	return info
}

// ShortDir is a temporary folder whose path leaves room for a Unix socket's name.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "relayd")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
